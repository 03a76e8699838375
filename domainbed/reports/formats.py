"""Tables as text, Markdown, LaTeX and CSV. Whatever a user named stays text in each."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from domainbed.reports.spreadsheets import csv_text
from domainbed.reports.table import Cell, Difference, Table

_CSV_COLUMNS = (
    *(
        "dataset",
        "selection",
        "metric",
        "algorithm",
        "domain",
        "mean",
        "error",
        "trials",
        "formula",
    ),
    *("chosen_among", "learned_nothing", "organ", "baseline", "pairs", "low", "high", "p_value"),
)
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or \\ would take them as options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}


def cell_text(cell: Cell | Difference | None, plus_minus: str = "+/-") -> str:
    return "X" if cell is None else cell.text(plus_minus)


def _grid(table: Table, escape: Callable[[str], str], plus_minus: str) -> list[list[str]]:
    return [["Algorithm", *map(escape, table.columns)]] + [
        [escape(row), *(cell_text(cell, plus_minus) for cell in table.cells(row))]
        for row in table.rows
    ]


def aligned(grid: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]


def as_text(tables: Sequence[Table], notes: Sequence[str]) -> str:
    lines = list(notes)
    for table in tables:
        lines += ["", f"-------- {table.title}", *aligned(_grid(table, str, "+/-"))]
        lines += [table.caption, *table.footnotes]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text).replace("\n", " ")


def as_markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    lines = [f"- {_markdown(note)}" for note in notes]
    for table in tables:
        header, *body = _grid(table, _markdown, "±")
        lines += ["", f"## {_markdown(table.title)}", ""]
        lines += [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
        lines += ["", _markdown(table.caption), *map(_markdown, table.footnotes)]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def latex_tabular(grid: Sequence[Sequence[str]]) -> list[str]:
    header, *body = (" & ".join(row) + r" \\" for row in grid)
    return [
        r"\begin{center}",
        r"\adjustbox{max width=\textwidth}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(grid[-1]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{center}",
    ]


def as_latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    lines = [r"\documentclass{article}", r"\usepackage{booktabs}", r"\usepackage{adjustbox}"]
    lines += [r"\begin{document}", *(f"{_latex(note)}\\par" for note in notes)]
    for table in tables:
        lines += ["", rf"\subsection*{{{_latex(table.title)}}}"]
        lines += latex_tabular(_grid(table, _latex, r"$\pm$"))
        lines += [f"{_latex(line)}\\par" for line in (table.caption, *table.footnotes)]
    return "\n".join([*lines, r"\end{document}"]) + "\n"


def as_csv(tables: Sequence[Table], notes: Sequence[str]) -> str:
    return csv_text(cell_rows(tables))


def cell_rows(tables: Sequence[Table]) -> list[dict[str, Any]]:
    """One row for each cell, unrounded."""
    return [
        _csv_row(table, row, column, cell)
        for table in tables
        for row in table.rows
        for column, cell in zip(table.columns, table.cells(row), strict=True)
    ]


def _csv_row(table: Table, row: str, column: str, cell: Cell | Difference | None) -> dict[str, Any]:
    values = {
        "dataset": table.dataset,
        "selection": table.selection,
        "metric": table.metric.name,
        "algorithm": row,
        table.across: column,
        "formula": table.formula,
        "chosen_among": table.chosen_among.get(row),
        "baseline": table.baseline,
    }
    return dict.fromkeys(_CSV_COLUMNS) | values | (cell._asdict() if cell else {})


FORMATS = {
    "text": ("txt", as_text),
    "markdown": ("md", as_markdown),
    "latex": ("tex", as_latex),
    "csv": ("csv", as_csv),
}
