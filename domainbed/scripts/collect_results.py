"""Choose each result of a sweep by the selection rules, and print and write the tables."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.core.files import write_text
from domainbed.reports.formats import FORMATS
from domainbed.reports.records import Collection, read_runs
from domainbed.reports.rows import Grouping
from domainbed.reports.search import find_searches
from domainbed.reports.tables import make_tables
from domainbed.scripts import common
from sweeps.folder import SweepFolder


def collect(
    root: Path, kind: str = "text", html: bool = False, grouping: Grouping | None = None
) -> None:
    collection, sweep = read_runs(root), SweepFolder(str(root))
    searches = find_searches(collection, grouping)
    if not searches:
        raise UserError(f"{root} has no result to put in a table: {_count(collection)}")
    jobs, tried = sweep.planned_jobs(), defaultdict(set)
    for flags in [run.args for run in collection.runs] + [
        job.flags for job in jobs if job.output_flag
    ]:
        tried[flags.get("dataset", "")].add(flags.get("algorithm") or flags.get("train-alg", "ERM"))
    tables, notes = make_tables(searches, tried), [_count(collection), *collection.notes]

    suffix, render = FORMATS[kind]
    print(text := render(tables, notes), end="")
    if kind == "csv":
        print(*notes, sep="\n", file=sys.stderr)
    write_text(root / f"results.{suffix}", text)
    if html:
        from domainbed.reports.page import render_report

        failed = [job for job in jobs if sweep.state(job) == "failed"]
        failures = [(f"{job.name} ({job.title()})", sweep.cause(job)) for job in failed]
        write_text(root / "report.html", render_report(tables, searches, notes, failures))
        print(f"\nThe report is {root / 'report.html'}", file=sys.stderr)


def _count(collection: Collection) -> str:
    several = sum(run.is_protocol and len(run.test_envs) > 1 for run in collection.runs)
    finished = f"{len(collection.runs)} finished run(s)"
    if several:
        finished += f", of which {several} hold out several domains and serve only leave-one-out"
    return f"{finished}; {len(collection.unfinished)} unfinished run(s) left out"


def add_collection_flags(parser: common.Parser) -> None:
    parser.add_argument("--input_dir", required=True, help="a folder with runs anywhere below it")
    for flag, effect in (
        ("--split_by", "give each value of these hyperparameters its own row"),
        ("--choose_among", "choose the best value of these switches, which otherwise get rows"),
    ):
        parser.add_argument(flag, nargs="+", default=[], metavar="NAME", help=effect)


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.Parser("domainbed.scripts.collect_results", __doc__)
    add_collection_flags(parser)
    add = parser.add_argument
    add("--format", choices=list(FORMATS), default="text", help="also written to results.*")
    add("--latex", dest="format", action="store_const", const="latex", help="--format latex")
    add("--html", action="store_true", help="also write report.html")
    args = parser.parse_args(argv)
    collect(
        Path(args.input_dir).expanduser(),
        args.format,
        args.html,
        Grouping(args.split_by, args.choose_among),
    )


if __name__ == "__main__":
    common.run_command(main)
