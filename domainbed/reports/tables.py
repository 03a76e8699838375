"""From searches to the tables of a paper."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from domainbed.core import catalog
from domainbed.core.metrics import Metric
from domainbed.model_selection import METHODS, mean
from domainbed.reports.rows import describe_choice
from domainbed.reports.search import OWN_RULE, Search, Trial
from domainbed.reports.table import (
    SAMPLE_DEVIATION,
    STANDARD_ERROR,
    Cell,
    Table,
    as_shown,
    summarise,
)

ByTrial = dict[Trial, float]
ByDomain = dict[str, ByTrial]


def in_order(names: Iterable[str], order: Sequence[str] = catalog.ALGORITHM_ORDER) -> list[str]:
    """Known names first, in their order. A row's conditions follow its algorithm's name."""
    places = {name: place for place, name in enumerate(order)}
    return sorted(names, key=lambda name: (places.get(name.split(" ")[0], len(order)), name))


def make_tables(searches: Sequence[Search], tried: dict[str, set[str]]) -> list[Table]:
    """`tried` names, for each dataset, the algorithms that were planned, finished or not."""
    tables: list[Table] = []
    for method in (*METHODS, OWN_RULE):
        by_dataset = defaultdict(list)
        for search in searches:
            if search.method == method:
                by_dataset[search.dataset].append(search)
        groups = {name: by_dataset[name] for name in in_order(by_dataset, list(catalog.DOMAINS))}
        for dataset, group in groups.items():
            tables += domain_tables(group, tried.get(dataset, set()))
        if len(groups) > 1 and method != OWN_RULE:
            tables.append(_averages(groups))
    return tables


def metrics_of(searches: Sequence[Search]) -> list[Metric]:
    return list(dict.fromkeys(own for search in searches for own in search.winner.run.metrics))


def domains_of(searches: Sequence[Search]) -> list[str]:
    """Under the protocol, each domain of the data has a column, with or without a result."""
    if searches[0].method == OWN_RULE:
        return sorted({search.domain for search in searches})
    return list(dict.fromkeys(name for own in searches for name in own.winner.run.domain_names))


def dataset_title(searches: Sequence[Search]) -> str:
    dataset, summary = searches[0].dataset, searches[0].winner.run.summary
    return f"{dataset} (synthetic)" if summary.get("synthetic") else dataset


def selection_title(searches: Sequence[Search]) -> str:
    if searches[0].method != OWN_RULE:
        return METHODS[searches[0].method].title
    rules = sorted({search.winner.run.summary["selection"] for search in searches})
    return f"each run's own ({'; '.join(rules)})"


def scores_by_row(
    searches: Sequence[Search],
    metric: Metric,
    read: Callable[[Search, Metric], float | None] = Search.test_score,
) -> dict[str, ByDomain]:
    """In the unit that tables show. Every row has an entry."""
    scores: dict[str, ByDomain] = {row: {} for row in in_order({own.row for own in searches})}
    for search in searches:
        if (score := read(search, metric)) is not None:
            by_trial = scores[search.row].setdefault(search.domain, {})
            by_trial[search.trial] = as_shown(score, metric)
    return scores


def trial_means(scores: ByDomain, domains: Sequence[str]) -> list[float]:
    """Of the trials that have every domain: a missing hard one would raise the mean."""
    by_domain = [scores.get(domain, {}) for domain in domains]
    complete = [trial for trial in by_domain[0] if all(trial in own for own in by_domain)]
    return [mean([own[trial] for own in by_domain]) for trial in complete]


def domain_tables(searches: Sequence[Search], tried: Iterable[str] = ()) -> list[Table]:
    """For the searches of one dataset and rule: a table for each metric that they have."""
    formula = SAMPLE_DEVIATION if searches[0].method == OWN_RULE else STANDARD_ERROR
    absent = set(tried) - {search.winner.run.algorithm for search in searches}
    failures = _learned_nothing(searches)
    chosen_among, tables = _chosen_among(searches), []
    for metric in metrics_of(searches):
        scores = scores_by_row(searches, metric)
        rows = {
            row: {
                domain: summarise([*by_trial.values()], formula, failures[row, domain])
                for domain, by_trial in scores.get(row, {}).items()
            }
            for row in in_order({*scores, *absent})
        }
        if any(rows.values()):
            table = Table(
                dataset=dataset_title(searches),
                selection=selection_title(searches),
                metric=metric,
                formula=formula,
                names=domains_of(searches),
                rows=rows,
                chosen_among=chosen_among,
                remarks=remarks(searches),
            )
            tables.append(table)
    return tables


def _learned_nothing(searches: Sequence[Search]) -> Counter[tuple[str, str]]:
    """How many trials of each row and domain did."""
    return Counter(
        (search.row, search.domain)
        for search in searches
        if search.winner.run.summary.get("learned_nothing")
    )


def _chosen_among(searches: Sequence[Search]) -> dict[str, str]:
    candidates = defaultdict(list)
    for search in searches:
        candidates[search.row].append([run for _, run in search.ranked])
    choices = {row: describe_choice(candidates[row]) for row in in_order(candidates)}
    return {row: choice for row, choice in choices.items() if choice}


def remarks(searches: Sequence[Search]) -> list[str]:
    """What a reader must know about some of the rows."""
    rows_by_remark = defaultdict(set)
    for search in searches:
        run = search.winner.run
        if run.summary.get("transductive"):
            rows_by_remark["Transductive, as the scored images were seen unlabelled"].add(
                search.row
            )
        if run.conditions.get("paired"):
            rows_by_remark["Paired, as a held-out group may also be trained on"].add(search.row)
        if run.summary.get("learned_nothing"):
            remark = "Learned nothing in some runs (!), being no better than a constant prediction"
            rows_by_remark[remark].add(search.row)
    return [f"{remark}: {', '.join(in_order(rows))}." for remark, rows in rows_by_remark.items()]


def _averages(by_dataset: dict[str, list[Search]]) -> Table:
    searches = [search for group in by_dataset.values() for search in group]
    metric = metrics_of(searches)[0]
    rows: dict[str, dict[str, Cell]] = {row: {} for row in in_order({s.row for s in searches})}
    for dataset, group in by_dataset.items():
        failures = _learned_nothing(group)
        for row, scores in scores_by_row(group, metric).items():
            if means := trial_means(scores, domains_of(group)):
                failed = max(failures[row, domain] for domain in scores)
                rows[row][dataset] = summarise(means, STANDARD_ERROR, failed)
    return Table(
        dataset="Averages",
        selection=selection_title(searches),
        metric=metric,
        formula=STANDARD_ERROR,
        names=list(by_dataset),
        rows=rows,
        summaries=("Avg",),
        remarks=remarks(searches),
    )
