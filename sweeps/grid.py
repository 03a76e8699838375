"""Explicit grids: in a YAML file, a list is a choice, and every combination is a job."""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sweeps.errors import SweepError

EXAMPLES = Path(__file__).parent / "grids"
MAX_POINTS = 1_000_000
_KEYS = ("command", "flags", "hparams")


class Point(NamedTuple):
    command: str
    flags: dict[str, Any]
    hparams: dict[str, Any]


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number, and refuses a repeated key where YAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise SweepError(f"`{key}` is given twice; write its values as one list")
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_grid(given: str) -> list[Point]:
    """`given` is a path, or the name of an example. A file holds one block or a list of them."""
    path = {example.stem: example for example in EXAMPLES.glob("*.yaml")}.get(given, Path(given))
    try:
        content = yaml.load(path.read_bytes(), _Loader)
        blocks = content if isinstance(content, list) else [content]
        return [point for block in blocks for point in _expand(block)]
    except (yaml.YAMLError, ValueError) as error:
        raise SweepError(f"{path}: {' '.join(str(error).split())}") from error


def _expand(block: Any) -> Iterator[Point]:
    if not isinstance(block, dict) or not block or set(block) - set(_KEYS):
        raise SweepError(f"a grid has the keys {', '.join(_KEYS)}, and no others")
    flags, hparams = (_choices(block.get(key) or {}, key) for key in ("flags", "hparams"))
    if math.prod(map(len, (*flags.values(), *hparams.values()))) > MAX_POINTS:
        raise SweepError(f"it has more than {MAX_POINTS:,} combinations")
    for flag_values, hparam_values in product(product(*flags.values()), product(*hparams.values())):
        yield Point(
            str(block.get("command", "train")),
            dict(zip(flags, map(_unquoted, flag_values), strict=True)),
            dict(zip(hparams, hparam_values, strict=True)),
        )


def _choices(section: Any, title: str) -> dict[str, list[Any]]:
    if not isinstance(section, dict):
        raise SweepError(f"`{title}` must map names to values")
    for name, value in section.items():
        if value is None or value == []:
            raise SweepError(f"`{name}` has no value")
    return {
        str(name).lstrip("-"): value if isinstance(value, list) else [value]
        for name, value in section.items()
    }


def _unquoted(value: Any) -> Any:
    """On a command line "2" and 2 are one value, so they must name one job."""
    if isinstance(value, list):
        return list(map(_unquoted, value))
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d*", value) else value
