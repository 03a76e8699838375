"""`format_mean` and `print_table`, for scripts that were written for DomainBed's tables."""

from collections.abc import Iterable, Sequence

from domainbed.reports.formats import latex_tabular
from domainbed.reports.table import STANDARD_ERROR, Cell, summarise


def format_mean(data: Iterable[float], latex: bool) -> tuple[float | None, float | None, str]:
    """The mean of some fractions and its standard error, in percent, and both as text."""
    if not (percentages := [100 * float(value) for value in data]):
        return None, None, "X"
    mean, error, *_ = summarise(percentages, STANDARD_ERROR)
    cell = Cell(mean, error or 0.0)
    return cell.mean, cell.error, cell.text(r"$\pm$" if latex else "+/-")


def print_table(
    table: Sequence[Sequence[object]],
    header_text: str,
    row_labels: Sequence[str],
    col_labels: Sequence[str],
    colwidth: int = 10,
    latex: bool = True,
) -> None:
    """The cells are printed as they are, so they may hold LaTeX."""
    body = [[label, *map(str, row)] for label, row in zip(row_labels, table, strict=False)]
    if latex:
        header = [label.replace("%", r"\%") for label in col_labels]
        print("", *latex_tabular([header, *body]), sep="\n")
        return
    print(f"\n-------- {header_text}")
    for row in (col_labels, *body):
        print("  ".join(cell.ljust(colwidth) for cell in row), "")
