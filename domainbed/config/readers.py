"""From the text of a flag, or a Python value, to the value of a field."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

from domainbed.core.names import find_name

MAX_COUNT = 10**9
_SWITCH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"expected text, not {value!r}")
    if "\0" in str(value):
        raise ValueError(f"{value!r} holds a null character")
    return str(value)


def path(value: Any) -> str:
    """As it was typed. Whoever opens it expands a leading ~."""
    if os.path.expanduser(typed := text(value)).startswith("~"):
        raise ValueError(f"there is no home folder for {typed}; write ~/NAME, or ./{typed}")
    return typed


def name_or_class(value: Any) -> str | type:
    return value if isinstance(value, type) else text(value)


def switch(value: Any) -> bool:
    if str(value).lower() not in _SWITCH_WORDS:
        raise ValueError(f"expected true or false, not {value!r}")
    return _SWITCH_WORDS[str(value).lower()]


def number(value: Any) -> float:
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"expected a number, not {value!r}")
    return result


def fraction(value: Any) -> float:
    if not 0 <= number(value) < 1:
        raise ValueError(f"expected a fraction from 0 to below 1, not {value!r}")
    return number(value)


def whole(lowest: int, highest: int = MAX_COUNT) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if not (number(value).is_integer() and lowest <= number(value) <= highest):
            raise ValueError(f"expected a whole number from {lowest} to {highest:,}, not {value!r}")
        return int(number(value))

    return read


positive = whole(1)
seed = whole(-(2**53), 2**53)  # as far as a float holds every whole number


def one_of(*options: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if (name := find_name(str(value), options)) is None:
            raise ValueError(f"expected one of {', '.join(options)}, not {value!r}")
        return name

    return read


def several(read_one: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    """For a flag that takes one value or more."""

    def read(value: Any) -> tuple[Any, ...]:
        is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        return tuple(map(read_one, value if is_list else [value]))

    return read


def domain(value: Any) -> str | int:
    """A Python integer is always an index. Text is a name, or an index."""
    is_index = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return int(value) if is_index else text(value)


def hparams(value: Any) -> Mapping[str, Any]:
    """From a JSON object, or a dictionary."""
    from domainbed.hyperparameters import parse_hparams  # numpy would slow --help down

    if isinstance(value, str):
        value = parse_hparams(value)
    if not isinstance(value, Mapping):
        raise ValueError(f"expected names with their values, not {value!r}")
    return MappingProxyType({text(name): _plain(item) for name, item in value.items()})


def _plain(value: Any) -> Any:
    """Paths, tuples and numpy's values, in the types that JSON would give."""
    if isinstance(value, os.PathLike):
        return str(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value
