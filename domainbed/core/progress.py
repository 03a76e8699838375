"""A bar on the terminal, and a row of numbers for each record."""

import sys
from collections.abc import Iterable
from typing import Any, Self

from tqdm import tqdm

from domainbed.core.distributed import world


def progress_bar(title: str, items: Iterable[Any] | None = None, **options: Any) -> "tqdm[Any]":
    """Drawn on the terminal itself, if there is one, and so never copied to err.txt."""
    disable = None if world().is_leader else True
    return tqdm(items, title, file=sys.__stderr__, disable=disable, leave=False, **options)  # type: ignore[arg-type]


class Progress:
    def __init__(self, title: str, first_step: int, steps: int) -> None:
        self._bar = progress_bar(title, initial=first_step, total=steps, unit="step")
        self._header = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()

    def advance(self) -> None:
        self._bar.update()

    def print_row(self, step: int, values: dict[str, float]) -> None:
        cells = {"step": str(step)} | {name: f"{value:.4f}" for name, value in values.items()}
        header = "  ".join(name.rjust(8) for name in cells)
        self._bar.clear()
        if header != self._header:
            print(header)
            self._header = header
        print("  ".join(cell.rjust(max(8, len(name))) for name, cell in cells.items()), flush=True)

    def print_aside(self, step: int, values: dict[str, float]) -> None:
        """Between rows, and with no header of its own."""
        self._bar.clear()
        numbers = ", ".join(f"{name} {value:.4f}" for name, value in values.items())
        print(f"{step:8}  ({numbers})", flush=True)
