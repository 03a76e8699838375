"""From searches to the tables of a paper."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from domainbed.core import catalog
from domainbed.model_selection import METHODS, mean
from domainbed.reports.rows import describe_choice
from domainbed.reports.search import OWN_RULE, Search

STANDARD_ERROR = "mean +/- population standard deviation / sqrt(trials)"
SAMPLE_DEVIATION = "mean +/- sample standard deviation"
_SEGMENTATION_METRICS = ("dice", "hd95_mm", "surface_dice")
ByTrial = dict[tuple[int, int], float]


class Cell(NamedTuple):
    mean: float
    error: float | None = None  # one trial has none
    trials: int | None = None


@dataclass(frozen=True)
class Table:
    dataset: str
    method: str
    selection: str
    metric: str
    formula: str
    domains: list[str]
    rows: dict[str, dict[str, Cell]]  # a missing result has no entry
    summaries: tuple[str, ...] = ("Avg", "Worst")
    chosen_among: dict[str, str] = field(default_factory=dict)  # for rows that had a choice

    @property
    def columns(self) -> list[str]:
        return [*self.domains, *(self.summaries if len(self.domains) > 1 else ())]

    @property
    def title(self) -> str:
        return f"{self.dataset}, model selection method: {self.selection}"

    @property
    def caption(self) -> str:
        unit = "" if self.metric.endswith("_mm") else " in percent"
        return f"{self.metric}{unit}: {self.formula}; (trials); X is missing"

    @property
    def footnotes(self) -> list[str]:
        rows_by_choice = defaultdict(list)
        for row, choice in self.chosen_among.items():
            rows_by_choice[choice].append(row)
        return [
            f"Each result of {', '.join(rows)} is {choice}."
            for choice, rows in rows_by_choice.items()
        ]

    def cells(self, row: str) -> list[Cell | None]:
        """In the order of `columns`. An average over only some domains would mislead."""
        cells = [self.rows[row].get(domain) for domain in self.domains]
        means = [cell.mean for cell in cells if cell]
        worst = max if self.metric.endswith("_mm") else min
        complete = len(means) == len(cells)
        overall = [Cell(mean(means)), Cell(worst(means))] if complete else [None, None]
        return [*cells, *overall][: len(self.columns)]


def _cell(values: Sequence[float], formula: str) -> Cell:
    if len(values) == 1:
        return Cell(values[0], None, 1)
    if formula == SAMPLE_DEVIATION:
        return Cell(mean(values), statistics.stdev(values), len(values))
    return Cell(mean(values), statistics.pstdev(values) / math.sqrt(len(values)), len(values))


def _in_order(names: Any, order: Sequence[str]) -> list[str]:
    """Known names first, in their order. A row's conditions follow its algorithm's name."""
    places = {name: place for place, name in enumerate(order)}
    return sorted(names, key=lambda name: (places.get(name.split(" [")[0], len(order)), name))


def make_tables(searches: Sequence[Search], all_rows: dict[str, set[str]]) -> list[Table]:
    """`all_rows` names, for each dataset, the algorithms that were tried, finished or not."""
    groups = defaultdict(list)
    for search in searches:
        groups[search.method, search.dataset].append(search)
    tables: list[Table] = []
    for method in (*METHODS, OWN_RULE):
        datasets = _in_order({name for key, name in groups if key == method}, list(catalog.DOMAINS))
        averages: dict[str, dict[str, Cell]] = defaultdict(dict)
        for dataset in datasets:
            for table, scores in _dataset_tables(
                groups[method, dataset], all_rows.get(dataset, set())
            ):
                tables.append(table)
                for row, by_domain in scores.items():
                    by_trial = _trial_means([by_domain[domain] for domain in table.domains])
                    averages[row] |= {dataset: _cell(by_trial, STANDARD_ERROR)} if by_trial else {}
        if len(datasets) > 1 and method != OWN_RULE:
            rows = {row: averages[row] for row in _in_order(averages, catalog.ALGORITHM_ORDER)}
            title = METHODS[method].title
            tables.append(
                Table("Averages", method, title, "acc", STANDARD_ERROR, datasets, rows, ("Avg",))
            )
    return tables


def _trial_means(by_domain: list[ByTrial]) -> list[float]:
    """Of the trials that have every domain."""
    complete = [trial for trial in by_domain[0] if all(trial in scores for scores in by_domain)]
    return [mean([scores[trial] for scores in by_domain]) for trial in complete]


def _chosen_among(searches: Sequence[Search]) -> dict[str, str]:
    candidates = defaultdict(list)
    for search in searches:
        candidates[search.row].append([run for _, run in search.ranked])
    rows = _in_order(candidates, catalog.ALGORITHM_ORDER)
    return {row: choice for row in rows if (choice := describe_choice(candidates[row]))}


def _dataset_tables(
    searches: list[Search], tried: set[str]
) -> Iterator[tuple[Table, dict[str, dict[str, ByTrial]]]]:
    first = searches[0]
    summary, domains = first.winner.run.summary, sorted({search.domain for search in searches})
    metrics, formula = [summary.get("metric", "acc")], STANDARD_ERROR
    if first.method == OWN_RULE:
        rules = sorted({search.winner.run.summary["selection"] for search in searches})
        selection, formula = f"each run's own ({'; '.join(rules)})", SAMPLE_DEVIATION
        metrics = list(
            _SEGMENTATION_METRICS if metrics == ["dice"] else dict.fromkeys([*metrics, "acc_avg"])
        )
    else:
        selection = METHODS[first.method].title
        named = (name for search in searches for name in search.winner.run.domain_names)
        domains = list(dict.fromkeys(named))
    dataset = f"{first.dataset} (synthetic)" if summary.get("synthetic") else first.dataset
    chosen_among = _chosen_among(searches)

    for metric in metrics:
        scores: dict[str, dict[str, ByTrial]] = defaultdict(lambda: defaultdict(dict))
        for search in searches:
            score, run = search.winner
            value = (
                score.test if metric == metrics[0] else run.summary["test"][search.domain][metric]
            )
            scale = 1 if metric.endswith("_mm") else 100
            scores[search.row][search.domain][search.trial] = scale * value
        absent = tried - {row.split(" [")[0] for row in scores}
        rows = {
            row: {
                name: _cell([*by_trial.values()], formula) for name, by_trial in scores[row].items()
            }
            for row in _in_order({*scores, *absent}, catalog.ALGORITHM_ORDER)
        }
        table = Table(
            dataset,
            first.method,
            selection,
            metric,
            formula,
            domains,
            rows,
            chosen_among=chosen_among,
        )
        yield table, scores
