"""Looking things up by the names that people type."""

import difflib
from collections.abc import Iterable

from domainbed.core.errors import UnknownNameError

_MOST_NAMES_LISTED = 100


def fold(name: str) -> str:
    return name.casefold().replace("-", "_")


def find_name(given: str, names: Iterable[str]) -> str | None:
    """The name that `given` spells, in any letter case and with - or _."""
    matches = [name for name in names if fold(name) == fold(given)]
    return given if given in matches else next(iter(matches), None)


def nearest_name(given: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {fold(name): name for name in names}
    close = difflib.get_close_matches(fold(given), by_folded, n=1, cutoff=cutoff)
    return by_folded[close[0]] if close else None


def require_name(given: str, names: Iterable[str], kind: str) -> str:
    names = list(names)
    if (name := find_name(given, names)) is not None:
        return name
    if nearest := nearest_name(given, names):
        hint = f"did you mean {nearest!r}?"
    elif len(names) > _MOST_NAMES_LISTED:
        hint = f"none of the {len(names):,} known ones is like it"
    else:
        hint = f"choose from {', '.join(names)}"
    raise UnknownNameError(f"unknown {kind} {given!r}; {hint}")
