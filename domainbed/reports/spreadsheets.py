"""Tables that open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from domainbed.core.files import replacing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _write_rows(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for index, row in enumerate(rows):
        if index == 0:
            writer.writerow(map(_as_text, row))
        writer.writerow(map(_as_text, row.values()))


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        _write_rows(file, rows)


def csv_text(rows: Iterable[dict[str, Any]]) -> str:
    _write_rows(text := io.StringIO(), rows)
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def as_typed(cell: str) -> str:
    """The name that one of our own cells stands for."""
    return cell.removeprefix("'") if cell[1:].startswith(_FORMULA_STARTS) else cell
