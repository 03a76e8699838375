"""How a hyperparameter is declared: its default, its random draw and the values it admits."""

import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import RandomState

from domainbed.core.errors import UserError

Hparams = dict[str, Any]
Draw = Callable[[RandomState], Any]

MAX_SIZE = 65_536  # of a whole number that cannot be 0, such as a batch size
MAX_WIDTH, MAX_DEPTH = 4096, 32  # of fully connected layers, whose memory is their product
MAX_COUNT = 10**12  # of any other whole number, such as a step
MAX_JSON_DEPTH = 32

_THE_DEFAULT = object()
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def uniform(low: float, high: float) -> Draw:
    return lambda random: random.uniform(low, high)


def power(base: float, low: float, high: float) -> Draw:
    return lambda random: base ** random.uniform(low, high)


def choice(*options: Any) -> Draw:
    return lambda random: options[random.choice(len(options))]


class Form(NamedTuple):
    """For values that a type and a range do not describe."""

    description: str
    admits: Callable[[Any], bool]


def one_of(*options: str) -> Form:
    return Form(f"one of {', '.join(options)}", lambda value: value in options)


def list_of(kind: type) -> Form:
    def admits(value: Any) -> bool:
        if not (isinstance(value, list) and len(value) in (2, 3)):
            return False
        return all(type(item) in (int, kind) and 0 < item <= MAX_SIZE for item in value)

    numbers = "whole numbers" if kind is int else "numbers"
    return Form(f"a list of 2 or 3 {numbers} above 0 and up to {MAX_SIZE}", admits)


@dataclass(frozen=True)
class Hparam:
    """Values have the type of the default. A default of None stands for "not given"."""

    default: Any
    draw: Draw | None = None
    minimum: float = 0
    maximum: float | None = None  # by default, MAX_SIZE or MAX_COUNT for a whole number
    above: float = -math.inf
    below: float = math.inf
    multiple_of: int | None = None
    form: Form | None = None
    # Runs that differ in a condition are different experiments: a table never chooses among them.
    is_condition: bool = False
    # What runs and models got that were stored before it existed, if that is not the default.
    former: Any = _THE_DEFAULT

    @property
    def kind(self) -> type:
        return str if self.default is None else type(self.default)

    @property
    def value_when_not_stored(self) -> Any:
        return self.default if self.former is _THE_DEFAULT else self.former

    @property
    def largest(self) -> float:
        if self.maximum is not None:
            return self.maximum
        if self.kind is not int:
            return sys.float_info.max
        is_size = self.minimum >= 1 and self.default <= MAX_SIZE // 16
        return MAX_SIZE if is_size else MAX_COUNT

    def drawn(self, random: RandomState) -> Any:
        return self.default if self.draw is None else self.kind(self.draw(random))

    def checked(self, name: str, value: Any) -> Any:
        """The user's value in this hyperparameter's type."""
        if value is None and self.default is None:
            return None
        typed = value
        if self.kind is float and type(value) is int:
            value = float(str(value))  # by way of text, one that is too large becomes inf
        elif self.kind is int and type(value) is float and value.is_integer():
            value = int(value)
        if need := self._unmet_need(value):
            raise UserError(f"hyperparameter {name} must be {need}, not {typed!r}")
        return value

    def _unmet_need(self, value: Any) -> str | None:
        if self.form:
            return None if self.form.admits(value) else self.form.description
        if type(value) is not self.kind:
            return _KIND_NAMES.get(self.kind, f"a {self.kind.__name__}")
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        needs = {
            "finite": -math.inf < value < math.inf,
            f"above {self.above}": value > self.above,
            f"at least {self.minimum}": value >= self.minimum,
            f"below {self.below}": value < self.below,
            f"at most {self.largest}": value <= self.largest,
            f"a multiple of {self.multiple_of}": not (
                self.multiple_of and value % self.multiple_of
            ),
        }
        return next((need for need, met in needs.items() if not met), None)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Hparams:
    counts = Counter(name for name, _ in pairs)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is given twice")
    return dict(pairs)


def _fits(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_fits(item, depth - 1) for item in items)


def parse_hparams(text: str | None) -> Hparams:
    """Read as bytes, so that the byte-order mark of a pasted file does no harm."""
    too_deep = f"--hparams is nested more than {MAX_JSON_DEPTH} deep"
    try:
        given = json.loads(os.fsencode(text or "{}"), object_pairs_hook=_without_repeats)
    except RecursionError:
        raise UserError(too_deep) from None
    except ValueError as error:
        raise UserError(f"--hparams is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise UserError("""--hparams must be a JSON object, such as '{"lr": 0.001}'""")
    if not _fits(given, MAX_JSON_DEPTH):
        raise UserError(too_deep)
    return given
