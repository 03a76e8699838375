"""Chained queries over lists of records."""

import inspect
import json
import math
import statistics
from collections.abc import Callable
from functools import reduce
from operator import getitem
from typing import Any

Selector = str | Callable[[Any], Any]


def make_selector_fn(selector: Selector) -> Callable[[Any], Any]:
    """`"a.b"` selects `item["a"]["b"]`, and `"a, b"` a tuple."""
    if callable(selector):
        return selector
    if "," in selector:
        parts = list(map(make_selector_fn, selector.split(",")))
        return lambda item: tuple(part(item) for part in parts)
    return lambda item: reduce(getitem, selector.strip().split("."), item)


def _identity(value: Any) -> Any:
    """Equal for equal values, also where they are lists or dicts."""
    try:
        hash(value)
    except TypeError:
        return json.dumps([value], sort_keys=True)
    return value


def _ordering(value: Any) -> Any:
    return -math.inf if isinstance(value, float) and math.isnan(value) else value


class Q(list[Any]):
    def map(self, fn: Callable[..., Any]) -> "Q":
        """A function of several arguments gets each item unpacked."""
        unpacks = inspect.isfunction(fn) and len(inspect.signature(fn).parameters) > 1
        return Q(fn(*item) if unpacks else fn(item) for item in self)

    def select(self, selector: Selector) -> "Q":
        return Q(map(make_selector_fn(selector), self))

    def group(self, selector: Selector) -> "Q":
        """Pairs of a value and its items, in the order of the values."""
        groups: dict[Any, tuple[Any, Q]] = {}
        for value, item in zip(self.select(selector), self, strict=True):
            groups.setdefault(_identity(value), (value, Q()))[1].append(item)
        return Q(groups[key] for key in sorted(groups))

    def group_map(self, selector: Selector, fn: Callable[..., Any]) -> "Q":
        return self.group(selector).map(fn)

    def filter(self, fn: Callable[[Any], Any]) -> "Q":
        return Q(filter(fn, self))

    def filter_equals(self, selector: Selector, value: Any) -> "Q":
        select = make_selector_fn(selector)
        return self.filter(lambda item: select(item) == value)

    def filter_not_none(self) -> "Q":
        return self.filter(lambda item: item is not None)

    def filter_not_nan(self) -> "Q":
        return self.filter(lambda item: not math.isnan(item))

    def flatten(self) -> "Q":
        return Q(item for items in self for item in items)

    def unique(self) -> "Q":
        return Q({_identity(item): item for item in self}.values())

    def sorted(self, key: Callable[[Any], Any] | None = None) -> "Q":
        """NaN comes first."""
        return Q(sorted(self, key=lambda item: _ordering(key(item) if key else item)))

    def argmax(self, selector: Selector) -> Any:
        return max(self, key=make_selector_fn(selector))

    def min(self) -> Any:
        return min(self)

    def max(self) -> Any:
        return max(self)

    def sum(self) -> Any:
        return sum(self)

    def len(self) -> int:
        return len(self)

    def mean(self) -> float:
        return statistics.fmean(self) if self else math.nan

    def std(self) -> float:
        mean = self.mean()
        return math.sqrt(self.map(lambda item: (item - mean) ** 2).mean())

    def mean_std(self) -> tuple[float, float]:
        return self.mean(), self.std()
