"""What `compare` does."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from domainbed.config.compare import CompareConfig
from domainbed.core.errors import as_user_errors
from domainbed.core.files import write_json, write_text
from domainbed.engine.device import choose_device
from domainbed.engine.forecast import duration_text
from domainbed.reports import comparison_page
from domainbed.reports.comparison import Comparison, compare_runs
from domainbed.reports.records import read_folder
from domainbed.sweeping import launching
from domainbed.sweeping.comparing.planning import Plan, method_flags, plan_comparison
from domainbed.sweeping.comparing.timing import expected_seconds
from domainbed.sweeping.status import Status
from domainbed.sweeping.trainers import TRAIN
from sweeps.jobs import as_argv

HOURS_UNASKED = 3
_LAUNCHERS_WITH_GPUS = ("multi_gpu", "slurm")
_LAUNCHERS_THAT_RUN_HERE = ("local", "multi_gpu")


@as_user_errors()
def compare(config: CompareConfig) -> dict[str, Any] | None:
    """What `comparison.json` holds, or None if jobs are still to run elsewhere."""
    has_gpu = config.command_launcher in _LAUNCHERS_WITH_GPUS and config.device != "cpu"
    plan = plan_comparison(config, has_gpu or choose_device(config.device).type == "cuda")
    launching.check(config, plan.jobs)
    print(
        f"Comparing {', '.join(plan.jobs_by_method)}.\n"
        f"Held out in turn: {', '.join(plan.held_out)}. Trials: {config.n_trials}."
    )
    if _announce_time(config, plan) < HOURS_UNASKED * 3600:
        config = replace(config, skip_confirmation=True)
    status = launching.launch(config, plan.jobs)
    if status.counts.keys() - {"done", "failed"}:
        print("Run the same command again when the jobs have ended, to get the comparison.")
        return None
    try:
        return _report(Path(config.root), plan, status)
    finally:  # failed jobs are also the likeliest reason for there being nothing to report
        status.raise_on_failure()


def _announce_time(config: CompareConfig, plan: Plan) -> float:
    """Print how long the unfinished jobs should take, and return that in seconds."""
    states = Status(config.root, plan.jobs).states
    pending = [
        [job for job in jobs if states[job.name] != "done"] for jobs in plan.jobs_by_method.values()
    ]
    if not any(pending):
        return 0
    if config.command_launcher not in _LAUNCHERS_THAT_RUN_HERE:
        print("The jobs may run on other machines, so their time cannot be measured here.")
        return 0
    seconds = expected_seconds(
        [jobs for jobs in pending if jobs and not jobs[0].needs], config.device
    )
    if any(job.needs for jobs in pending for job in jobs):
        print(f"Expected time: over {duration_text(seconds)}. Training MUNIT may add days.")
        return float("inf")
    print(f"Expected time: about {duration_text(seconds)}, one job at a time.")
    return seconds


def _report(root: Path, plan: Plan, status: Status) -> dict[str, Any]:
    notes: list[str] = []
    runs_by_method = {
        method: [
            run
            for job in jobs
            if status.states[job.name] == "done"
            for run in read_folder(root / job.name, notes)
        ]
        for method, jobs in plan.jobs_by_method.items()
    }
    comparison = compare_runs(runs_by_method, plan.held_out)
    purpose, command = next_step = _final_model(root, plan, comparison)
    values = comparison_page.as_values(comparison) | {"final_command": command}
    write_json(root / "comparison.json", values)
    page = root / "comparison.html"
    write_text(page, comparison_page.as_page(comparison, next_step, status.failures()))
    print("", *notes, comparison_page.as_text(comparison), sep="\n")
    print(f"\n{purpose}\n  {command}\n\nThe page is {page}")
    return values


def _final_model(root: Path, plan: Plan, comparison: Comparison) -> tuple[str, str]:
    """A sentence, and the command that it introduces."""
    method = next(own for own in plan.methods if own.name == comparison.best.method)
    run = next(own.winner.run for own in comparison.searches if own.row == method.name)
    purpose, held_out = "This trains the final model, on every domain:", "none"
    if run.args.get("task") == "domain_adaptation":
        held_out = "NEW_DOMAIN"
        purpose = (
            "This method adapts to a new domain's unlabelled images. Add them to the data as a "
            f"domain, and put its name for {held_out} to train the final model:"
        )
    flags = method_flags(plan.shared_flags, method)
    flags |= {"test_envs": held_out, "output_dir": root / "final_model"}
    return purpose, shlex.join(["python", "-m", TRAIN.module, *as_argv(flags)])
