"""Checking a sweep's jobs, and handing the unfinished ones to a launcher."""

import sys
from collections.abc import Sequence

from domainbed.command_launchers import REGISTRY, BuiltIn, dummy_launcher, find_launcher
from domainbed.config.sweep import LaunchConfig
from domainbed.core.errors import UserError
from domainbed.sweeping.status import STOPPED, Status
from sweeps.folder import SweepFolder
from sweeps.jobs import Job
from sweeps.slurm_options import read_options


def confirm(config: LaunchConfig, question: str) -> None:
    print(question, flush=True)
    if not config.skip_confirmation:
        print("Are you sure? (y/n) ", end="", flush=True)
        if not sys.stdin.readline().strip().lower().startswith("y"):
            raise UserError("not confirmed; answer y, or pass --skip_confirmation")


def check(config: LaunchConfig, jobs: Sequence[Job], reads_data: bool = True) -> None:
    from domainbed.sweeping import checks  # it imports torch, which `status` does without

    read_options(config.slurm)
    launcher = find_launcher(config.command_launcher)
    if launcher is dummy_launcher:  # its commands may be for another installation
        return
    checks.check_flags(jobs)
    if reads_data:
        print("Checking the jobs and their data", flush=True)
        checks.check_runs(jobs, config.root, run_here=launcher is REGISTRY["local"])


def launch(config: LaunchConfig, jobs: Sequence[Job]) -> Status:
    """How the jobs stand once the launcher has returned."""
    launcher, root = find_launcher(config.command_launcher), config.root
    before = Status(root, jobs)
    before.print()
    # Ours wait for a job that another launcher has; anyone else's would run it twice.
    taken = ("running", "queued") if isinstance(launcher, BuiltIn) else ()
    if unfinished := before.having("not launched", *STOPPED, *taken):
        confirm(config, f"About to launch {len(unfinished)} job(s).")
    SweepFolder(root).add_jobs(jobs)
    if not unfinished:
        return before
    if isinstance(launcher, BuiltIn):
        launcher.launch(unfinished, config)
    else:
        launcher([job.command(root) for job in unfinished])
    after = Status(root, jobs)
    if launcher is not dummy_launcher:
        after.print()
    return after
