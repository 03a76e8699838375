"""Running jobs on this machine's workers."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from tqdm import tqdm

from sweeps.folder import SweepFolder
from sweeps.jobs import Job
from sweeps.worker import TAKEN, Outcome, Worker

_JOBS_FOR_AN_ESTIMATE = 5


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
        progress = _Progress(len(jobs), len(slots))
        running: dict[Future[Outcome], tuple[Worker, Job]] = {}
        while ready or running:
            while ready and idle:
                worker, job = idle.pop(), ready.popleft()
                progress.start(job)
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

    def __init__(self, total: int, workers: int) -> None:
        self._total, self._workers, self._count = total, workers, 0
        self._started: dict[str, float] = {}
        self._seconds: deque[float] = deque(maxlen=1000)

    def start(self, job: Job) -> None:
        self._started[job.name] = time.monotonic()

    def report(self, job: Job, cause: str | None) -> None:
        self._count += 1
        if cause is None:
            self._seconds.append(time.monotonic() - self._started[job.name])
        position = f"{self._count}/{self._total}"
        if len(self._seconds) >= _JOBS_FOR_AN_ESTIMATE:
            # The median, since the first jobs fill caches and may take far longer than the rest.
            rounds = (self._total - self._count) / self._workers
            position += f", {tqdm.format_interval(rounds * statistics.median(self._seconds))} left"
        outcome = "done" if cause is None else f"FAILED: {cause}"
        print(f"[{position}]", job.name, job.title(), outcome, flush=True)
