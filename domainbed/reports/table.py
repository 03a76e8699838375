"""A table of results, whatever its format."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from domainbed.core.metrics import Metric
from domainbed.model_selection import mean

STANDARD_ERROR = "mean +/- population standard deviation / sqrt(trials)"
SAMPLE_DEVIATION = "mean +/- sample standard deviation"


class Cell(NamedTuple):
    mean: float
    error: float | None = None  # one trial has none
    trials: int | None = None
    learned_nothing: int = 0  # how many of the trials

    def text(self, plus_minus: str) -> str:
        error = "" if self.error is None else f" {plus_minus} {self.error:.1f}"
        trials = f" ({self.trials})" if self.trials else ""
        warning = " !" if self.learned_nothing else ""
        return f"{self.mean:.1f}{error}{trials}{warning}"


class Difference(NamedTuple):
    """The mean of paired differences, with its 95% interval if there are two pairs or more."""

    mean: float
    pairs: int
    low: float | None = None
    high: float | None = None
    p_value: float | None = None

    def text(self, plus_minus: str = "") -> str:
        text = f"{self.mean:+z.1f}"
        if self.low is not None:
            text += f" [{self.low:+z.1f}, {self.high:+z.1f}]"
        if self.p_value is not None:
            text += f" p={self.p_value:.2g} ({self.pairs})"
        return text


def summarise(values: Sequence[float], formula: str, learned_nothing: int = 0) -> Cell:
    if len(values) == 1:
        error = None
    elif formula == SAMPLE_DEVIATION:
        error = statistics.stdev(values)
    else:
        error = statistics.pstdev(values) / math.sqrt(len(values))
    return Cell(mean(values), error, len(values), learned_nothing)


def as_shown(value: float, metric: Metric) -> float:
    return 100 * value if metric.unit == "fraction" else value


@dataclass(frozen=True, kw_only=True)
class Table:
    dataset: str
    selection: str
    metric: Metric
    formula: str
    across: str = "domain"  # or organ
    names: list[str]  # of those domains or organs
    rows: Mapping[str, Mapping[str, Cell | Difference]]  # a missing result has no entry
    summaries: tuple[str, ...] = ("Avg", "Worst")
    baseline: str = ""  # the row that differences are taken from
    chosen_among: dict[str, str] = field(default_factory=dict)  # for rows that had a choice
    remarks: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return [*self.names, *self.summaries] if len(self.names) > 1 else self.names

    @property
    def short_title(self) -> str:
        metric = self.metric.title[0].upper() + self.metric.title[1:]
        if self.baseline:
            return f"{metric}: difference from {self.baseline}"
        return f"{metric} of each {self.across}"

    @property
    def title(self) -> str:
        if self.across == "organ":
            return f"{self.dataset}, {self.short_title}"
        return f"{self.dataset}, model selection method: {self.selection}"

    @property
    def caption(self) -> str:
        unit = "percent" if self.metric.unit == "fraction" else self.metric.unit
        count = "cases" if self.baseline else "trials"
        return f"{self.metric.title} in {unit}: {self.formula}; ({count}); X is missing"

    @property
    def footnotes(self) -> list[str]:
        rows_by_choice = defaultdict(list)
        for row, choice in self.chosen_among.items():
            rows_by_choice[choice].append(row)
        choices = [
            f"Each result of {', '.join(rows)} is {choice}."
            for choice, rows in rows_by_choice.items()
        ]
        return choices + self.remarks

    def cells(self, row: str) -> list[Cell | Difference | None]:
        """In the order of `columns`. An average over only some domains would mislead."""
        cells = [self.rows[row].get(name) for name in self.names]
        means = [cell.mean for cell in cells if cell]
        worst = min if self.metric.higher_is_better else max
        complete = len(means) == len(cells)
        overall = [Cell(mean(means)), Cell(worst(means))] if complete else [None, None]
        return [*cells, *overall][: len(self.columns)]
