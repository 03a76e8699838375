"""Wording that messages share."""

from collections.abc import Sequence


def first_few(items: Sequence[str], count: int = 5) -> str:
    """Enough of a long list to act on, in one line."""
    shown = "; ".join(items[:count])
    return f"{shown}; and {len(items) - count} more" if len(items) > count else shown
