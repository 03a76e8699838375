"""Submitting jobs to Slurm as arrays, through submitit."""

import signal
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError
from submitit.helpers import Checkpointable

from sweeps.errors import SweepError
from sweeps.folder import FAILURE, SLURM_ID, SLURM_LOGS, SweepFolder, write_whole
from sweeps.jobs import Job
from sweeps.locks import locked
from sweeps.worker import TAKEN, Worker

_LARGEST_ARRAY = 1000  # Slurm's default limit
_MOST_TIMEOUTS = 20
# Slurm warns and preempts by signalling every process. Only submitit's may act on that.
_SLURMS_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class _RunJob(Checkpointable):
    """Requeued as it is when preempted or out of time: the job resumes from its own checkpoint."""

    def __call__(self, root: str, job: Job) -> None:
        with Worker(ignored_signals=_SLURMS_SIGNALS) as worker:
            outcome = worker.run(root, job)
            while outcome.state == TAKEN:  # to end now would tell Slurm that the job is done
                outcome = worker.run(root, job)
        if outcome.cause:
            raise SweepError(outcome.cause)


def submit(root: str, jobs: Sequence[Job], options: dict[str, Any]) -> int:
    """Submit those that are not in the queue already, and return how many that was."""
    with locked(Path(root, ".submitting")):
        sweep = SweepFolder(root)
        by_prerequisite: dict[str | None, list[Job]] = defaultdict(list)
        for job in jobs:
            if sweep.state(job) not in ("done", "running", "queued"):
                by_prerequisite[job.needs].append(job)
        # Those that need nothing go first, so that the others can name their Slurm ids.
        for needs in sorted(by_prerequisite, key=bool):
            group = by_prerequisite[needs]
            for start in range(0, len(group), _LARGEST_ARRAY):
                _submit_array(SweepFolder(root), group[start : start + _LARGEST_ARRAY], options)
    return sum(map(len, by_prerequisite.values()))


def _submit_array(sweep: SweepFolder, jobs: Sequence[Job], options: dict[str, Any]) -> None:
    flags: dict[str, Any] = {"requeue": True}  # a cluster's default may forbid it
    if jobs[0].needs and (prerequisite := sweep.live_slurm_id(jobs[0].needs)):
        conditions = filter(None, [options.get("dependency"), f"afterok:{prerequisite}"])
        options = options | {"dependency": ",".join(conditions)}
        flags["kill_on_invalid_dep"] = "yes"
    options = options | {"additional_parameters": flags | options.get("additional_parameters", {})}
    for job in jobs:  # if the new attempt is killed, this would pass for its cause
        (sweep.path(job) / FAILURE).unlink(missing_ok=True)
    try:
        logs = Path(sweep.root, SLURM_LOGS)
        executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIMEOUTS)
        executor.update_parameters(**options)
        submitted = executor.map_array(_RunJob(), [sweep.root] * len(jobs), jobs)
    except (FailedJobError, RuntimeError, ValueError) as error:
        raise SweepError(f"Slurm took no job: {' '.join(str(error).split())[:400]}") from error
    for job, handle in zip(jobs, submitted, strict=True):
        sweep.path(job).mkdir(parents=True, exist_ok=True)
        write_whole(sweep.path(job) / SLURM_ID, handle.job_id)
