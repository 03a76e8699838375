"""Launch a sweep, see how it stands, or clear its unfinished jobs. Launching again resumes."""

import argparse
import pkgutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from domainbed.command_launchers import REGISTRY, BuiltIn, dummy_launcher
from domainbed.core.errors import UserError
from domainbed.core.names import fold, require_name
from domainbed.hyperparameters import parse_hparams
from domainbed.model_selection import METHODS
from domainbed.scripts import collect_results, common
from domainbed.sweeping.planning import plan_jobs
from sweeps.folder import STATES, SweepFolder
from sweeps.jobs import Job
from sweeps.slurm_options import read_options

_CAUSES_SHOWN = 50
_MAX_JOBS_PER_DEVICE = 1024


def parse_args(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = common.Parser("domainbed.scripts.sweep", __doc__)
    parser.add_argument(
        "command", choices=["launch", "status", "delete_incomplete"], help="what to do"
    )
    parser.add_argument("--output_dir", required=True, help="the sweep's folder")
    parser.add_argument("--data_dir", help="the folder that holds the datasets")
    parser.add_argument("--skip_confirmation", action="store_true", help="do not ask first")

    add = parser.add_argument_group("which jobs").add_argument
    add("--grid", action="append", default=[], help="a YAML grid, or the name of a shipped one")
    add("--datasets", nargs="+", help="for the random search (default: all benchmarks)")
    add("--algorithms", nargs="+", help="for the random search (default: all classifiers)")
    add("--n_trials", type=common.positive, default=3, help="trial seeds (default: %(default)s)")
    add("--n_hparams", type=common.positive, default=20, help="settings (default: %(default)s)")
    add("--n_hparams_from", type=int, default=0, help="the first of those settings to run")
    add(
        "--selection",
        nargs="+",
        type=fold,
        choices=list(METHODS),
        help="run only what these rules need",
    )
    add("--single_test_envs", action="store_true", help="no jobs for leave-one-out selection")
    add("--test_envs", nargs="+", metavar="DOMAIN", help="only these held-out domains")
    add("--task", default="domain_generalization", help="passed to train")
    add("--steps", type=common.positive, help="passed to train")
    add("--hparams", help="passed to train")
    add("--holdout_fraction", type=common.fraction, default=0.2, help="passed to train")
    add("--uda_holdout_fraction", type=common.fraction, help="passed to train")
    add("--seed", type=int, choices=[0], default=0, help="only 0: each job derives its own")

    add = parser.add_argument_group("where they run").add_argument
    add(
        "--command_launcher",
        default="local",
        help="local (default), multi_gpu, slurm, dummy, or package.module:function",
    )
    add("--jobs_per_device", type=common.positive, default=1, help="run several small jobs at once")
    add(
        "--slurm",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="submitit's options, such as partition=gpu time=10:00:00 mem=32G",
    )
    return parser.parse_args(argv)


def _plan(args: argparse.Namespace) -> list[Job]:
    parse_hparams(args.hparams)
    if args.grid and not (args.datasets or args.algorithms):
        args.datasets = args.algorithms = []
    elif not (args.datasets and args.algorithms):
        from domainbed.sweeping import checks

        args.datasets = args.datasets or checks.default_datasets()
        args.algorithms = args.algorithms or checks.default_algorithms()
    return plan_jobs(args)


def _print_status(root: str, jobs: Sequence[Job]) -> dict[str, str]:
    sweep = SweepFolder(root)
    states = {job.name: sweep.state(job) for job in jobs}
    for job in jobs:  # a user's launcher marks no translator as done
        if job.needs and states[job.name] == "done" and states[job.needs] == "not launched":
            states[job.needs] = "done"
    counts = Counter(states.values())
    print(f"{len(jobs)} jobs: " + ", ".join(f"{counts[s]} {s}" for s in STATES if counts[s]))
    stopped = [
        job for state in ("failed", "incomplete") for job in jobs if states[job.name] == state
    ]
    for job in stopped[:_CAUSES_SHOWN]:
        print(f"  {job.name} ({job.title()}) {states[job.name]}: {sweep.cause(job)}")
    if len(stopped) > _CAUSES_SHOWN:
        print(f"  and {len(stopped) - _CAUSES_SHOWN} more, each with its log in its folder")
    return states


def _confirm(args: argparse.Namespace, question: str) -> None:
    print(question, flush=True)
    if not args.skip_confirmation:
        print("Are you sure? (y/n) ", end="", flush=True)
        if not sys.stdin.readline().strip().lower().startswith("y"):
            raise UserError("not confirmed; answer y, or pass --skip_confirmation")


def _find_launcher(name: str) -> Any:
    if ":" not in name:
        return REGISTRY[require_name(name, REGISTRY, "launcher")]
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import the launcher {name!r}: {error}") from error


def _launch(args: argparse.Namespace) -> None:
    read_options(args.slurm)
    if args.jobs_per_device > _MAX_JOBS_PER_DEVICE:
        raise UserError(f"--jobs_per_device must be at most {_MAX_JOBS_PER_DEVICE}")
    launcher, jobs, root = _find_launcher(args.command_launcher), _plan(args), args.output_dir
    if launcher is not dummy_launcher:  # its commands may be for another installation
        from domainbed.sweeping.checks import check_jobs

        check_jobs(jobs)
    states = _print_status(root, jobs)
    # Ours wait for a job that another launcher has; anyone else's would run it twice.
    settled = ("done",) if isinstance(launcher, BuiltIn) else ("done", "running", "queued")
    if unfinished := [job for job in jobs if states[job.name] not in settled]:
        _confirm(args, f"About to launch {len(unfinished)} job(s).")
    SweepFolder(root).add_jobs(jobs)
    if unfinished and isinstance(launcher, BuiltIn):
        launcher.launch(unfinished, args)
    elif unfinished:
        launcher([job.command(root) for job in unfinished])
    if launcher is dummy_launcher:
        return

    states = _print_status(root, jobs)
    if {*states.values()} <= {"done", "failed"} and "done" in (
        states[job.name] for job in jobs if job.output_flag
    ):
        collect_results.collect(Path(root), html=True)
    _exit_on_failure(states)


def _exit_on_failure(states: dict[str, str]) -> None:
    if failed := list(states.values()).count("failed"):
        raise UserError(f"{failed} job(s) failed; launch again to retry them")


def _delete_incomplete(args: argparse.Namespace) -> None:
    sweep = SweepFolder(args.output_dir)
    planned = sweep.planned_jobs()
    jobs = (
        planned if planned and not (args.grid or args.datasets or args.algorithms) else _plan(args)
    )
    states = _print_status(args.output_dir, jobs)
    if dead := [job for job in jobs if states[job.name] in ("failed", "incomplete")]:
        _confirm(args, f"About to delete {len(dead)} unfinished job(s), with their checkpoints.")
    sweep = SweepFolder(args.output_dir)  # the queue may have changed while the question waited
    print(f"Deleted {sum(map(sweep.delete_unless_live, dead))} job(s).")
    sweep.finish_deleting()


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_args(argv)
    if args.command == "launch":
        _launch(args)
    elif args.command == "delete_incomplete":
        _delete_incomplete(args)
    elif jobs := SweepFolder(args.output_dir).planned_jobs():
        _exit_on_failure(_print_status(args.output_dir, jobs))
    else:
        raise UserError(f"no sweep has been launched in {args.output_dir}")


if __name__ == "__main__":
    common.run_command(main)
