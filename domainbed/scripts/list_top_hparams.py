"""List the settings of one search from best to worst, with the command that replays the best."""

from collections.abc import Sequence
from pathlib import Path

from domainbed.config.sweep import TopHparamsConfig
from domainbed.core.errors import UserError
from domainbed.core.held_out import resolve_test_envs
from domainbed.core.names import require_name
from domainbed.model_selection import METHODS
from domainbed.reports.records import read_runs
from domainbed.reports.replay import replay_command
from domainbed.reports.rows import Grouping
from domainbed.reports.search import OWN_RULE, Search, find_searches
from domainbed.scripts import common


def _print_search(search: Search) -> None:
    title = METHODS[search.method].title if search.method in METHODS else "each run's own"
    print(f"\nModel selection: {title}; {search.row}; trial_seed {search.trial[0]}")
    runs = [candidate.run for candidate in search.ranked]
    varied = [
        name
        for name, value in runs[0].hparams.items()
        if any(run.hparams.get(name) != value for run in runs)
    ]
    for score, run in search.ranked:
        hparams = "".join(f"{name}={run.hparams.get(name)}  " for name in varied)
        scores = f"val {score.validation:.4f}  test {score.test:.4f}  step {score.step}"
        print(f"  {scores}  {hparams}{run.folder}")
    print(f"  Replay the best: {replay_command(runs[0])}")


def main(argv: Sequence[str] | None = None) -> None:
    args = common.parse_config(
        TopHparamsConfig, "domainbed.scripts.list_top_hparams", __doc__, argv
    )

    collection = read_runs(Path(args.input_dir).expanduser())
    for flag in ("dataset", "algorithm"):
        if not collection.runs:
            raise UserError(f"{args.input_dir} has no finished run")
        name = require_name(getattr(args, flag), {run.args[flag] for run in collection.runs}, flag)
        collection.runs = [run for run in collection.runs if run.args[flag] == name]
    domains = collection.runs[0].domain_names
    (env,) = resolve_test_envs([args.test_envs], [(name,) for name in domains])
    grouping = Grouping(args.split_by, args.choose_among)
    searches = [s for s in find_searches(collection, grouping) if s.domain == domains[env]]
    if not searches:
        raise UserError(f"no finished run holds out {domains[env]}")
    for note in collection.notes:
        print(note)
    order = [*METHODS, OWN_RULE]
    for search in sorted(searches, key=lambda s: (order.index(s.method), s.row, s.trial)):
        _print_search(search)


if __name__ == "__main__":
    common.run_command(main)
