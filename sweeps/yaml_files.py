"""Reading YAML that people write: every scalar stays as typed, and nothing is dropped quietly."""

import re
from pathlib import Path
from typing import Any

import yaml

from sweeps.errors import SweepError

MAX_BYTES = 4_000_000
MAX_VALUES = 500_000  # counted with every alias written out
MAX_DEPTH = 32

_MERGE = "tag:yaml.org,2002:merge"
_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("null", "~", ""), None),
}
_LONGEST_NUMBER = 400
_WHOLE_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*(_\d+)*)")
_DECIMAL = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")


class Unquoted(str):
    """A scalar without quotes. Only its reader knows if `no` or `1e3` is a name or a value."""

    @property
    def value(self) -> bool | int | float | str | None:
        if self.lower() in _WORDS:
            return _WORDS[self.lower()]
        if len(self) > _LONGEST_NUMBER:
            return str(self)
        if _WHOLE_NUMBER.fullmatch(self):
            return int(self)
        return float(self) if _DECIMAL.fullmatch(self) else str(self)


def as_values(content: Any) -> Any:
    """Booleans, numbers and None in place of their spellings. `010` and `1:30` remain text."""
    if isinstance(content, dict):
        return {key: as_values(item) for key, item in content.items()}
    if isinstance(content, list):
        return [as_values(item) for item in content]
    return content.value if isinstance(content, Unquoted) else content


def read_yaml(path: Path) -> Any:
    """Dicts, lists and text, or None for an empty file. See `as_values` for numbers."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise SweepError(f"{path} is larger than {MAX_BYTES // 10**6} MB")
    try:
        root = yaml.compose(content, yaml.SafeLoader)
        return None if root is None else _Builder().build(root, depth=0)
    except RecursionError:
        raise SweepError(f"{path}: it is nested more than {MAX_DEPTH} deep") from None
    except (yaml.YAMLError, SweepError) as error:
        raise SweepError(f"{path}: {' '.join(str(error).split())}") from error


class _Builder:
    """Writes out a document's aliases and merges, within the limits."""

    def __init__(self) -> None:
        self._count = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES:
            raise SweepError(f"with its aliases written out, it has over {MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise SweepError(f"it is nested more than {MAX_DEPTH} deep, or an alias holds itself")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else Unquoted(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value_node in node.value:
            line, value = key.start_mark.line + 1, self.build(value_node, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise SweepError(f"line {line}: a key must be a name")
            if key.tag == _MERGE:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise SweepError(f"line {line}: `<<` takes a mapping, or a list of them")
                    merged = source | merged
            elif key.value in own:
                raise SweepError(f"line {line}: `{key.value}` is given twice")
            else:
                own[key.value] = value
        return merged | own
