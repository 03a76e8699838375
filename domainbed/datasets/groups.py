"""Splitting images or scans so that no group, such as a patient, and no copy crosses a split."""

import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash

NO_GROUPS = "none"

ItemsByEnv = dict[int, np.ndarray]


@dataclass(frozen=True)
class Members:
    """One domain's images or scans. Each sequence has an entry for every item."""

    domain: str
    paths: Sequence[str]
    groups: Sequence[str]  # "" for an item in no group
    contents: Sequence[Hashable]  # equal for copies, whatever their names and formats

    @cached_property
    def group_keys(self) -> list[str]:
        keys = {group: group_key(group) for group in set(self.groups)}
        return [keys[group] for group in self.groups]


class Cut(NamedTuple):
    taken: ItemsByEnv
    rest: ItemsByEnv


def group_key(name: str) -> str:
    """P01 and p01 are one patient, and so are 007 and the 7 or 7.0 that a spreadsheet leaves."""
    number = re.fullmatch(r"0*(\d+)(\.0+)?", name)
    return number[1] if number else unicodedata.normalize("NFC", name).casefold()


def groups_from_pattern(paths: Sequence[str], pattern: str | None) -> list[str]:
    """What the pattern's parentheses match in each path, or else the whole match.

    The paths are relative to the data folder, so that moving it changes no group.
    """
    if pattern in (None, NO_GROUPS):
        return [""] * len(paths)
    try:
        expression = re.compile(unicodedata.normalize("NFC", str(pattern)))
    except re.error as error:
        raise UserError(f"--group_by {pattern} is not a regular expression: {error}") from None
    groups = []
    for path in paths:
        match = expression.search(unicodedata.normalize("NFC", path))
        parts = (match.groups() or [match[0]]) if match else []
        if not any(parts):
            raise UserError(f"--group_by {pattern} finds no group in the path {path}")
        groups.append("/".join(filter(None, parts)))
    return groups


def cut(
    domains: Sequence[Members],
    items: Mapping[int, np.ndarray],
    fraction: float,
    trial_seed: int,
    join_copies: bool = True,
) -> Cut:
    """Shuffle the given items of each domain, and take about `fraction` of them.

    A group or a copy goes to one side, even if it is in several of these domains. With neither,
    this is DomainBed's split, order included.
    """
    result = Cut({}, {})
    is_taken: dict[int, bool] = {}
    for env, units in find_units(domains, items, join_copies).items():
        distinct, first_item, unit_of_item, sizes = np.unique(
            units, return_index=True, return_inverse=True, return_counts=True
        )
        permutation = np.random.RandomState(seed_hash(trial_seed, env)).permutation(len(distinct))
        shuffled = np.argsort(first_item)[permutation]
        size_by_unit = dict(zip(distinct[shuffled].tolist(), sizes[shuffled].tolist(), strict=True))
        _choose(size_by_unit, fraction, is_taken)

        # One item of each unit comes before any second, so that a split's start is a fair sample.
        order = np.lexsort((np.argsort(shuffled)[unit_of_item], _rank_in_unit(unit_of_item, sizes)))
        taken = np.array([is_taken[unit] for unit in units[order].tolist()], bool)
        result.taken[env], result.rest[env] = items[env][order[taken]], items[env][order[~taken]]
    return result


def find_units(
    domains: Sequence[Members], items: Mapping[int, np.ndarray], join_copies: bool
) -> ItemsByEnv:
    """A number for each item, equal for those that a chain of groups and copies joins."""
    first_with_key: dict[Hashable, int] = {}
    links, count = [], 0
    for env, chosen in items.items():
        members = domains[env]
        for index, item in enumerate(chosen.tolist(), start=count):
            if group := members.group_keys[item]:
                links.append((index, first_with_key.setdefault(("group", group), index)))
            if join_copies:
                content = members.contents[item]
                links.append((index, first_with_key.setdefault(("copy", content), index)))
        count += len(chosen)
    boundaries = np.cumsum([len(chosen) for chosen in items.values()], dtype=int)
    return dict(zip(items, np.split(_components(links, count), boundaries), strict=False))


def _components(links: Sequence[tuple[int, int]], count: int) -> np.ndarray:
    if not links:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph  # slow to import, and benchmarks never need it

    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _choose(sizes: dict[int, int], fraction: float, is_taken: dict[int, bool]) -> None:
    """Give a side to each of one domain's shuffled units that an earlier domain has not placed."""
    total = sum(sizes.values())
    if total == 0:
        return
    wanted = int(len(sizes) * fraction) * total / len(sizes)
    count = sum(size for unit, size in sizes.items() if is_taken.get(unit))
    free = [unit for unit in sizes if unit not in is_taken]
    for unit in free:
        grown = count + sizes[unit]
        is_taken[unit] = abs(grown - wanted) < abs(count - wanted) and grown < total
        if is_taken[unit]:
            count = grown
    # A few large groups would otherwise leave nothing to validate on.
    if count == 0 and int(total * fraction) > 0 and free and len(sizes) > 1:
        is_taken[min(free, key=sizes.__getitem__)] = True


def _rank_in_unit(unit_of_item: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    ranks = np.empty_like(unit_of_item)
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks[np.argsort(unit_of_item, kind="stable")] = np.arange(len(ranks)) - starts
    return ranks
