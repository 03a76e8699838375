"""A command's configuration: one frozen field for each flag.

The command line, a YAML file, a sweep's job and Python all go through `Config.from_values`.
"""

import enum
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from domainbed.core.errors import UserError, as_user_errors
from domainbed.core.names import require_name

FILE_FLAG = "config"
_THE_DEFAULT = object()


class Role(enum.Flag):
    """What a flag decides. Sweeps and tables ask this, and keep no lists of their own."""

    NONE = 0
    PLACE = enum.auto()  # where files are: they may move
    EXECUTION = enum.auto()  # how the same result is reached: it may change when a run resumes
    SPLIT = enum.auto()  # which images train: runs share a translator only if they agree in it
    CONDITION = enum.auto()  # runs that differ in it are different experiments
    SEARCHED = enum.auto()  # a sweep chooses among its values


@dataclass(frozen=True)
class Flag:
    default: Any
    read: Callable[[Any], Any]  # from text or a Python value; raises ValueError
    help: str
    role: Role
    former: Any  # what runs got that were stored before it existed
    spellings: tuple[str, ...]  # on the command line, if not just the field's name
    options: dict[str, Any]  # for argparse

    @property
    def is_identity(self) -> bool:
        """Whether another value makes it another run."""
        return not self.role & (Role.PLACE | Role.EXECUTION)


def flag(
    default: Any,
    read: Callable[[Any], Any],
    help: str,
    role: Role = Role.NONE,
    *,
    former: Any = _THE_DEFAULT,
    spellings: tuple[str, ...] = (),
    **options: Any,
) -> Any:
    former = default if former is _THE_DEFAULT else former
    declared = Flag(default, read, help, role, former, spellings, options)
    return field(default_factory=lambda: default, metadata={"flag": declared})


@dataclass(frozen=True, kw_only=True)
class Config:
    SEPARATOR: ClassVar[str] = "_"  # between the words of a flag

    given: frozenset[str] = frozenset()  # the names that the user gave a value

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return {own.name: own.metadata["flag"] for own in fields(cls) if own.metadata}

    @classmethod
    def takes_a_file(cls) -> bool:
        """Whether `--config` names a YAML file of flags."""
        return FILE_FLAG not in cls.flags()

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Values are text, or of Python's types. None stands for a flag that is left out."""
        values = dict(values)
        path = values.pop(FILE_FLAG, None) if cls.takes_a_file() else None
        if not isinstance(path, str | os.PathLike | None):
            raise UserError(f"--{FILE_FLAG}: expected the path of a YAML file, not {path!r}")
        given = cls._read(values)
        if path is not None:
            given = _laid_over(cls._read(_read_file(Path(path).expanduser())), given)
        for name, declared in cls.flags().items():
            if declared.options.get("required") and name not in given:
                raise UserError(f"{cls.spelling(name)} is required")
        names = {*given, *(f"hparams.{name}" for name in given.get("hparams", ()))}
        return cls(**given, given=frozenset(names))

    @classmethod
    def spellings(cls, name: str) -> tuple[str, ...]:
        return cls.flags()[name].spellings or (f"--{name.replace('_', cls.SEPARATOR)}",)

    @classmethod
    def spelling(cls, name: str) -> str:
        return cls.spellings(name)[0]

    @classmethod
    def _read(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        flags = cls.flags()
        names = {name: name for name in flags}
        names |= {other[2:]: name for name in flags for other in flags[name].spellings}
        given = {}
        for key, value in values.items():
            name = names[require_name(key.removeprefix("--"), names, "flag")]
            if name in given:
                raise UserError(f"{cls.spelling(name)} is given twice")
            if value is not None:
                if value is True:  # a flag whose value may be left out
                    value = flags[name].options.get("const", True)
                try:
                    given[name] = flags[name].read(value)
                except ValueError as error:
                    raise UserError(f"{cls.spelling(name)}: {error}") from None
        return given

    def refuse(self, reason: str, *names: str) -> None:
        """If any of these flags is not at its default."""
        for name in names:
            if getattr(self, name) != self.flags()[name].default:
                raise UserError(f"{self.spelling(name)} {reason}")

    def values(self, role: Role | None = None) -> dict[str, Any]:
        """Those of every flag, or of the flags that have this role."""
        names = [name for name, own in self.flags().items() if role is None or own.role & role]
        return {name: getattr(self, name) for name in names}


def _read_file(path: Path) -> dict[str, Any]:
    from sweeps.yaml_files import as_values, read_yaml

    with as_user_errors():
        content = read_yaml(path)
    if not isinstance(content, dict):
        raise UserError(f"{path} must map the names of flags to their values")
    # Only a hyperparameter takes its type from its spelling. A flag means what was typed.
    return {
        name: as_values(value) if isinstance(value, dict) or value in ("", "null", "~") else value
        for name, value in content.items()
    }


def _laid_over(from_file: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    merged = from_file | given
    if "hparams" in from_file and "hparams" in given:
        merged["hparams"] = from_file["hparams"] | given["hparams"]
    return merged
