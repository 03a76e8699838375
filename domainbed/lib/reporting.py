"""A sweep's records, as scripts written for DomainBed expect them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from domainbed.core.query import Q
from domainbed.model_selection import Record
from domainbed.reports.records import read_runs


def load_records(path: str | Path) -> Q:
    """Those of finished runs."""
    return Q(
        record | {"args": run.args, "hparams": run.hparams}
        for run in read_runs(Path(path)).runs
        for record in run.candidates
    )


def get_grouped_records(records: Iterable[Record]) -> Q:
    """By trial, dataset, algorithm and held-out domain. A run that holds out two is in both."""
    names, groups = ("trial_seed", "dataset", "algorithm"), defaultdict[tuple[object, ...], Q](Q)
    for record in records:
        for env in record["args"]["test_envs"]:
            groups[*(record["args"][name] for name in names), env].append(record)
    return Q(
        dict(zip((*names, "test_env"), key, strict=True), records=group)
        for key, group in groups.items()
    )
