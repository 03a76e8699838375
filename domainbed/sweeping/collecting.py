"""What `collect_results` does."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from domainbed.config.sweep import CollectConfig
from domainbed.core.errors import UserError, as_user_errors
from domainbed.core.files import write_text
from domainbed.reports.formats import FORMATS, cell_rows
from domainbed.reports.organs import organ_tables
from domainbed.reports.records import Collection, read_runs
from domainbed.reports.rows import Grouping
from domainbed.reports.search import find_searches
from domainbed.reports.tables import make_tables
from domainbed.sweeping.status import Status
from sweeps.folder import SweepFolder
from sweeps.jobs import Job


@as_user_errors()
def collect_results(config: CollectConfig) -> list[dict[str, Any]]:
    """Prints and writes the tables, and returns their cells as the CSV format has them."""
    root = Path(config.input_dir).expanduser()
    collection, jobs = read_runs(root), SweepFolder(str(root)).planned_jobs()
    searches = find_searches(collection, Grouping(config.split_by, config.choose_among))
    if not searches:
        raise UserError(f"{root} has no result to put in a table: {_count(collection)}")
    tables = make_tables(searches, _tried(collection, jobs))
    tables += organ_tables(searches, config.baseline)
    notes = [_count(collection), *collection.notes]

    suffix, render = FORMATS["latex" if config.latex else config.format]
    print(text := render(tables, notes), end="")
    if suffix == "csv":
        print(*notes, sep="\n", file=sys.stderr)
    write_text(root / f"results.{suffix}", text)
    if config.html:
        from domainbed.reports.page import render_report  # matplotlib is slow to import

        failures = Status(str(root), jobs).failures()
        write_text(root / "report.html", render_report(tables, searches, notes, failures))
        print(f"\nThe report is {root / 'report.html'}", file=sys.stderr)
    return cell_rows(tables)


def _tried(collection: Collection, jobs: Sequence[Job]) -> dict[str, set[str]]:
    """For each dataset, the algorithms that should have a row."""
    tried = defaultdict(set)
    for run in collection.runs:
        tried[run.dataset].add(run.algorithm)
    for flags in (job.flags for job in jobs if job.output_flag):
        tried[flags.get("dataset", "")].add(flags.get("algorithm") or flags.get("train-alg", "ERM"))
    return tried


def _count(collection: Collection) -> str:
    several = sum(run.follows_protocol and len(run.test_envs) > 1 for run in collection.runs)
    finished = f"{len(collection.runs)} finished run(s)"
    if several:
        finished += f", of which {several} hold out several domains and serve only leave-one-out"
    return f"{finished}; {len(collection.unfinished)} unfinished run(s) left out"
