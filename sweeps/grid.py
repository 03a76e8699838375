"""Explicit grids: in a YAML file, a list is a choice, and every combination is a job."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.errors import SweepError
from sweeps.yaml_files import read_yaml

EXAMPLES = Path(__file__).parent / "grids"
MAX_POINTS = 1_000_000
_KEYS = ("command", "flags", "hparams")


class Point(NamedTuple):
    """Its values are as `read_yaml` gives them: text, and lists and dicts of text."""

    command: str
    flags: dict[str, Any]
    hparams: dict[str, Any]


class _Block(NamedTuple):
    command: str
    flags: dict[str, list[Any]]
    hparams: dict[str, list[Any]]

    def size(self) -> int:
        return math.prod(map(len, (*self.flags.values(), *self.hparams.values())))

    def points(self) -> Iterator[Point]:
        for flags, hparams in product(_combinations(self.flags), _combinations(self.hparams)):
            yield Point(self.command, flags, hparams)


def read_grid(given: str) -> list[Point]:
    """`given` is a path, or the name of an example. A file holds one block or a list of them."""
    examples = {example.stem: example for example in EXAMPLES.glob("*.yaml")}
    path = examples.get(given, Path(given).expanduser())
    content = read_yaml(path)
    try:
        blocks = list(map(_block, content if content and isinstance(content, list) else [content]))
    except SweepError as error:
        raise SweepError(f"{path}: {error}") from None
    if sum(block.size() for block in blocks) > MAX_POINTS:
        raise SweepError(f"{path}: it has more than {MAX_POINTS:,} combinations")
    return [point for block in blocks for point in block.points()]


def _block(content: Any) -> _Block:
    if not isinstance(content, dict) or not content or set(content) - set(_KEYS):
        raise SweepError(f"a grid has the keys {', '.join(_KEYS)}, and no others")
    flags, hparams = (_choices(content.get(key) or {}, key) for key in ("flags", "hparams"))
    return _Block(str(content.get("command", "train")), flags, hparams)


def _choices(section: Any, title: str) -> dict[str, list[Any]]:
    if not isinstance(section, dict):
        raise SweepError(f"`{title}` must map names to values")
    choices: dict[str, list[Any]] = {}
    spellings = set()
    for typed_name, value in section.items():
        name = typed_name.lstrip("-")
        if value in ("", []):
            raise SweepError(f"`{name}` has no value")
        if (spelling := name.casefold().replace("-", "_")) in spellings:
            raise SweepError(f"`{name}` is given twice; write its values as one list")
        spellings.add(spelling)
        choices[name] = value if isinstance(value, list) else [value]
    return choices


def _combinations(choices: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
