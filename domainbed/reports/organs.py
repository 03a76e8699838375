"""Segmentation's tables: a column for each organ, and paired tests against a source-only U-Net."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from domainbed.core.errors import UserError
from domainbed.core.metrics import Metric
from domainbed.reports.migration import column_name
from domainbed.reports.paired import holm_corrected, signed_rank_p_value, with_interval
from domainbed.reports.search import Search
from domainbed.reports.spreadsheets import as_typed
from domainbed.reports.table import SAMPLE_DEVIATION, Cell, Difference, Table, as_shown, summarise
from domainbed.reports.tables import (
    dataset_title,
    domains_of,
    in_order,
    metrics_of,
    remarks,
    scores_by_row,
    selection_title,
    trial_means,
)

SOURCE_ONLY = "UNet"
_PAIRED_FORMULA = (
    "mean paired difference over cases, each averaged over trials, [95% interval], and the p of "
    "Wilcoxon's signed-rank test with Holm's correction for this table"
)


def organ_tables(searches: Sequence[Search], baseline: str | None = None) -> list[Table]:
    """`baseline` is the row to test the others against. Classifiers' searches give no table."""
    by_dataset = defaultdict(list)
    for search in searches:
        if _organs(search):
            by_dataset[search.dataset].append(search)
    rows = in_order({search.row for group in by_dataset.values() for search in group})
    if baseline and baseline not in rows:
        raise UserError(
            f"--baseline must be a segmentation row: {'; '.join(rows) or 'none is here'}"
        )

    tables = []
    for group in by_dataset.values():
        means = [_means(group, metric) for metric in metrics_of(group)]
        tables += [table for table in means if any(table.rows.values())]
        if own_baseline := baseline or _source_only_row(group):
            tests = [_paired_tests(group, table, own_baseline) for table in means]
            tables += [table for table in tests if any(table.rows.values())]
    return tables


def _organs(search: Search) -> dict[str, dict[str, float | None]]:
    return search.winner.run.summary["test"].get(search.domain, {}).get("organs", {})


def _organ_score(organ: str, search: Search, metric: Metric) -> float | None:
    return _organs(search).get(organ, {}).get(metric.name)


def _means(searches: Sequence[Search], metric: Metric) -> Table:
    organs = list(dict.fromkeys(organ for search in searches for organ in _organs(search)))
    rows: dict[str, dict[str, Cell]] = defaultdict(dict)
    for organ in organs:
        scores = scores_by_row(searches, metric, partial(_organ_score, organ))
        # An organ may be labelled in only some of the domains.
        domains = [d for d in domains_of(searches) if any(d in own for own in scores.values())]
        for row, by_domain in scores.items():
            means = trial_means(by_domain, domains) if domains else []
            rows[row] |= {organ: summarise(means, SAMPLE_DEVIATION)} if means else {}
    return Table(
        dataset=dataset_title(searches),
        selection=selection_title(searches),
        metric=metric,
        formula=f"{SAMPLE_DEVIATION} of the mean over {', '.join(domains_of(searches))}",
        across="organ",
        names=organs,
        rows=dict(rows),
        summaries=("Avg",),
        remarks=remarks(searches),
    )


def _source_only_row(searches: Sequence[Search]) -> str | None:
    """Of several, the one with the fewest settings of its own, and then the best on validation."""
    by_row = defaultdict(list)
    for search in searches:
        run = search.winner.run
        uses_more = ("target_supervised", "self_training", "translated_fraction")
        if run.algorithm == SOURCE_ONLY and not any(map(run.conditions.get, uses_more)):
            by_row[search.row].append(search.winner)

    def plainness(row: str) -> tuple[int, float]:
        winners = by_row[row]
        return -len(winners[0].run.given_hparams), fmean(own.score.validation for own in winners)

    return max(in_order(by_row), key=plainness, default=None)


def _case_scores(search: Search, metric: Metric) -> dict[tuple[str, str, str], float]:
    """By organ, the group whose cases are not independent, and case."""
    run = search.winner.run
    if metric not in run.metrics or not (run.folder / "cases.csv").exists():
        return {}
    with (run.folder / "cases.csv").open(
        encoding="utf-8-sig", errors="replace", newline=""
    ) as file:
        rows = [row for row in csv.DictReader(file) if as_typed(row["domain"]) == search.domain]
    return {
        (as_typed(row["organ"]), row.get("group") or row["case"], row["case"]): float(score)
        for row in rows
        if (score := row.get(column_name(metric)))
    }


def _pairing(search: Search) -> tuple[object, ...]:
    """Two results are a pair only if they had the same data and split."""
    run = search.winner.run
    return run.summary["data_fingerprint"], frozenset(run.test_envs), search.domain, search.trial


def _paired_tests(searches: Sequence[Search], means: Table, baseline: str) -> Table:
    metric = means.metric
    references = {_pairing(s): _case_scores(s, metric) for s in searches if s.row == baseline}
    # For each row and organ, and then for each independent group of cases.
    differences: dict[tuple[str, str], dict[object, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for search in searches:
        if search.row != baseline and (reference := references.get(_pairing(search))):
            for key, score in _case_scores(search, metric).items():
                if key in reference:
                    organ, group, _ = key
                    difference = as_shown(score - reference[key], metric)
                    differences[search.row, organ][search.domain, group].append(difference)

    by_case = {key: list(map(fmean, groups.values())) for key, groups in differences.items()}
    p_values = holm_corrected(list(map(signed_rank_p_value, by_case.values())))
    rows: dict[str, dict[str, Difference]] = {row: {} for row in means.rows if row != baseline}
    for ((row, organ), values), p_value in zip(by_case.items(), p_values, strict=True):
        rows[row][organ] = with_interval(values)._replace(p_value=p_value)
    return replace(means, formula=_PAIRED_FORMULA, rows=rows, summaries=(), baseline=baseline)
