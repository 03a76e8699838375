"""Running jobs on this machine's workers."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from tqdm import tqdm

from sweeps.folder import SweepFolder
from sweeps.jobs import Job
from sweeps.worker import TAKEN, Outcome, Worker


def run_locally(root: str, jobs: Sequence[Job], slots: Sequence[dict[str, str]]) -> None:
    """One worker for each slot, given as environment variables. A failure stops no other job."""
    sweep, names = SweepFolder(root), {job.name for job in jobs}
    ready = deque(job for job in jobs if job.needs not in names)
    waiting_for = defaultdict(list)
    for job in jobs:
        if job.needs in names:
            waiting_for[job.needs].append(job)

    with ExitStack() as stack:
        stack.enter_context(sweep.queueing(jobs))
        threads = stack.enter_context(ThreadPoolExecutor(len(slots)))
        idle = [stack.enter_context(Worker(variables)) for variables in slots]
        progress = _Progress(len(jobs))
        running: dict[Future[Outcome], tuple[Worker, Job]] = {}
        while ready or running:
            while ready and idle:
                worker, job = idle.pop(), ready.popleft()
                running[threads.submit(worker.run, root, job)] = worker, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                idle.append(worker)
                state, cause = future.result()
                if state == TAKEN:
                    ready.append(job)
                    continue
                progress.report(job, cause)
                for dependent in waiting_for.pop(job.name, []):
                    if cause is None:
                        ready.append(dependent)
                    else:
                        sweep.record_failure(dependent, f"{job.name} failed: {cause}")
                        progress.report(dependent, "its prerequisite failed")


class _Progress:
    """A line for each job, which also suits a log file."""

    def __init__(self, total: int) -> None:
        self._total, self._count, self._started = total, 0, time.monotonic()

    def report(self, job: Job, cause: str | None) -> None:
        self._count += 1
        left = (time.monotonic() - self._started) * (self._total / self._count - 1)
        outcome = "done" if cause is None else f"FAILED: {cause}"
        position = f"[{self._count}/{self._total}, {tqdm.format_interval(left)} left]"
        print(position, job.name, job.title(), outcome, flush=True)
