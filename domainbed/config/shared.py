"""The flags that several commands have."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

from domainbed.config import readers
from domainbed.config.base import Config, Role, flag
from domainbed.core import catalog
from domainbed.core.plugins import as_json_values

NO_HPARAMS: Mapping[str, Any] = MappingProxyType({})
_SPLIT_AND_CONDITION = Role.SPLIT | Role.CONDITION


def weights_flag() -> Any:
    text = "which of a run's two models: selected (default) or last"
    return flag("selected", readers.one_of("selected", "last"), text)


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig(Config):
    """For every command that runs a network."""

    device: str | None = flag(
        None, readers.text, "cpu, cuda or cuda:N (default: a GPU, if one works)", Role.EXECUTION
    )
    eager: bool = flag(
        False, readers.switch, "plain float32: no bf16, fusing, graphs or compiling", Role.EXECUTION
    )
    bf16: bool = flag(
        False,
        readers.switch,
        "compute in bfloat16 on a CPU too; faster only if the processor has instructions for it",
        Role.EXECUTION,
    )
    deterministic: bool = flag(
        False, readers.switch, "repeat bit for bit on a GPU too (slower)", Role.EXECUTION
    )


@dataclass(frozen=True, kw_only=True)
class SourceConfig(Config):
    """Where the data is, and the hyperparameters, of which some say how it is read."""

    data_dir: str | None = flag(
        None, readers.path, "the folder that holds the dataset, or a Manifest's file", Role.PLACE
    )
    dataset: Any = flag(
        None,
        readers.name_or_class,
        f"{', '.join(catalog.DOMAINS)}, or package.module:Class. The last three named are for "
        "your own data (default: the embedded ColoredDigits or PelvicPhantom; with --data_dir, "
        "RotatedMNIST or Volumes)",
        Role.SPLIT,
    )
    trial_seed: int = flag(
        0, readers.seed, "seeds the splits, digit domains and translator", Role.SPLIT
    )
    hparams: Mapping[str, Any] = flag(
        NO_HPARAMS, readers.hparams, "a JSON object, laid over the default hyperparameters"
    )

    @property
    def data_root(self) -> Path:
        return Path(self.data_dir or ".").expanduser()

    @property
    def user_hparams(self) -> dict[str, Any]:
        """Once a config is resolved, `hparams` holds the defaults too."""
        return {k: v for k, v in self.hparams.items() if f"hparams.{k}" in self.given}


@dataclass(frozen=True, kw_only=True)
class DataConfig(SourceConfig):
    """For commands that hold domains out, and split the others."""

    test_envs: tuple[Any, ...] | None = flag(
        None,
        readers.several(readers.domain),
        "held-out domains, by index or name, or none to train on every domain (default: 0; 2 for "
        "the embedded task)",
        Role.SPLIT,
        nargs="+",
        metavar="DOMAIN",
    )
    holdout_fraction: float = flag(
        0.2,
        readers.fraction,
        "the share of each domain that is kept for validation (default: 0.2)",
        _SPLIT_AND_CONDITION,
    )
    group_by: str | None = flag(
        None,
        readers.text,
        "what a split keeps whole: a manifest's column, a regular expression on each file's path, "
        "or none (default: a column for a group, patient, subject, case or slide)",
        _SPLIT_AND_CONDITION,
        former="none",
    )
    paired: bool = flag(
        False,
        readers.switch,
        "allow a group to be in a training and a held-out domain; results are labelled so",
        _SPLIT_AND_CONDITION,
    )
    copies: str = flag(
        "refuse",
        readers.one_of("refuse", "drop", "keep"),
        "what to do with a training file that is a copy of a held-out one: refuse to train "
        "(default), drop it from training, or keep it and split without regard to copies, as "
        "DomainBed does. Benchmarks keep theirs unless you say drop",
        _SPLIT_AND_CONDITION,
        former="keep",
    )

    @property
    def held_out(self) -> list[int]:
        """The indices, once the config is resolved."""
        return list(self.test_envs or ())


@dataclass(frozen=True, kw_only=True)
class RunConfig(ExecutionConfig, SourceConfig):
    """For commands that train an algorithm."""

    COMMAND: ClassVar[str]  # the module that takes these flags

    algorithm: Any = flag(
        "ERM",
        readers.name_or_class,
        f"{', '.join(catalog.ALGORITHM_ORDER)}, or package.module:Class (default: ERM)",
    )
    seed: int = flag(0, readers.seed, "seeds the weights, batches, augmentation and styles")
    output_dir: str = flag(
        "train_output", readers.path, "the run's folder (default: train_output)", Role.PLACE
    )
    skip_model_save: bool = flag(False, readers.switch, "keep no weights")
    save_model_every_checkpoint: bool = flag(False, readers.switch, "keep model_stepN.pkl too")
    tensorboard: bool = flag(
        False, readers.switch, "write curves for TensorBoard as the run goes on", Role.EXECUTION
    )

    @property
    def output_folder(self) -> Path:
        return Path(self.output_dir).expanduser()

    def as_args(self) -> dict[str, Any]:
        """As DomainBed's records have them: JSON values, with the user's hparams as text."""
        user_hparams = as_json_values(self.user_hparams)
        hparams = json.dumps(user_hparams) if user_hparams else None
        return as_json_values(self.values() | {"hparams": hparams})

    def command(self, **changes: Any) -> str:
        """The command line with the flags that the user gave, and these."""
        args = {name: value for name, value in self.as_args().items() if name in self.given}
        argv = ["python", "-m", self.COMMAND]
        for name, value in (args | changes).items():
            spelling = self.spelling(name)
            if value is True:
                argv.append(spelling)
            elif value is False and self.flags()[name].default is None:
                argv.append(spelling.replace("--", "--no-"))
            elif isinstance(value, list):  # of domains, whose indices could be read as names
                argv += [spelling, *([f"#{env}" for env in value] or ["none"])]
            elif value is not None and value is not False:
                argv += [spelling, json.dumps(value) if isinstance(value, dict) else str(value)]
        return shlex.join(argv)

    def command_with(self, hparams: dict[str, Any]) -> str:
        return self.command(hparams=as_json_values(self.user_hparams) | hparams)

    def identity(self) -> dict[str, Any]:
        """The flags that decide the results, apart from the hyperparameters."""
        args, flags = self.as_args(), self.flags()
        return {name: args[name] for name in flags if flags[name].is_identity and name != "hparams"}
