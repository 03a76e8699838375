"""The command that repeats a run."""

import shlex

from domainbed.reports.result import RunResult
from sweeps.jobs import as_argv


def replay_command(run: RunResult) -> str:
    """It writes to the folder `replay`."""
    if argv := run.summary.get("replay"):
        return shlex.join(["python", *argv])
    flags = run.args | {"output_dir": "replay"}
    if any(name.isdecimal() for name in run.domain_names):  # an index could be read as a name
        flags["test_envs"] = [f"#{env}" for env in run.test_envs]
    return shlex.join(["python", "-m", "domainbed.scripts.train", *as_argv(flags)])
