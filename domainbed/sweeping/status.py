"""How a sweep's jobs stand."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from domainbed.core.errors import UserError
from sweeps.folder import STATES, SweepFolder
from sweeps.jobs import Job

STOPPED = ("failed", "incomplete")
_CAUSES_SHOWN = 50


class Status:
    """One look at the folder, which it only reads."""

    def __init__(self, root: str, jobs: Sequence[Job]) -> None:
        self.jobs, self._sweep = jobs, SweepFolder(root)
        states = self.states = {job.name: self._sweep.state(job) for job in jobs}
        for job in jobs:  # a user's launcher marks no translator as done
            if job.needs and states[job.name] == "done" and states[job.needs] == "not launched":
                states[job.needs] = "done"
        self.counts = Counter(states.values())

    def having(self, *states: str) -> list[Job]:
        return [job for job in self.jobs if self.states[job.name] in states]

    def print(self) -> None:
        counts = ", ".join(
            f"{self.counts[state]} {state}" for state in STATES if self.counts[state]
        )
        print(f"{len(self.jobs)} jobs: {counts}")
        stopped = self.having("failed") + self.having("incomplete")
        for job in stopped[:_CAUSES_SHOWN]:
            print(f"  {job.name} ({job.title()}) {self.states[job.name]}: {self._sweep.cause(job)}")
        if len(stopped) > _CAUSES_SHOWN:
            print(f"  and {len(stopped) - _CAUSES_SHOWN} more, each with its log in its folder")

    def failures(self) -> list[tuple[str, str]]:
        """Each failed job's title, and its cause."""
        failed = self.having("failed")
        return [(f"{job.name} ({job.title()})", self._sweep.cause(job)) for job in failed]

    def has_ended_with_results(self) -> bool:
        has_ended = self.counts.keys() <= {"done", "failed"}
        return has_ended and any(job.output_flag for job in self.having("done"))

    def raise_on_failure(self) -> None:
        if failed := self.counts["failed"]:
            raise UserError(f"{failed} job(s) failed; launch again to retry them")

    def as_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "folder": str(self._sweep.path(job)),
                "state": self.states[job.name],
                "cause": self._sweep.cause(job) if self.states[job.name] in STOPPED else None,
                "flags": job.flags,
            }
            for job in self.jobs
        ]
