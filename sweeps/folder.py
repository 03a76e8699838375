"""A sweep's folder: the jobs that were planned in it, and the true state of each."""

import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from sweeps.errors import SweepError
from sweeps.jobs import Job

PLAN_FORMAT = 1
JOB_LOCK, LOG, FAILURE, SLURM_ID = ".job", "job.log", "failed.txt", ".slurm"
_RUN_LOCK = ".lock"  # held by the command itself, however it was started
STATES = ("done", "running", "queued", "failed", "incomplete", "not launched")


def _is_held(path: str | Path) -> bool:
    if not os.path.exists(path):
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


class SweepFolder:
    """Make a new one for each look: it remembers the queue as it first saw it."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._plan = Path(root, "sweep.json")

    def path(self, job: Job) -> Path:
        return Path(self.root, job.name)

    def planned_jobs(self) -> list[Job]:
        try:
            plan = json.loads(self._plan.read_bytes())
        except FileNotFoundError:
            return []
        except ValueError as error:
            raise SweepError(f"cannot read {self._plan}: {error}") from error
        if plan["format"] != PLAN_FORMAT:
            raise SweepError(f"{self._plan} is from a newer version of this package")
        return [Job(*fields) for fields in plan["jobs"]]

    def add_jobs(self, jobs: Iterable[Job]) -> None:
        os.makedirs(self.root, exist_ok=True)
        with FileLock(Path(self.root, ".planning")):
            by_name = {job.name: job for job in (*self.planned_jobs(), *jobs)}
            scratch = self._plan.with_name(".partial-sweep.json")
            with scratch.open("w") as file:
                file.write(json.dumps({"format": PLAN_FORMAT, "jobs": list(by_name.values())}))
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(self._plan)

    @contextmanager
    def queueing(self, jobs: Iterable[Job]) -> Iterator[None]:
        """These count as queued for as long as this process lives in the block."""
        listing = Path(self.root, f".queue-{uuid.uuid4().hex}")
        with FileLock(f"{listing}.lock"):
            listing.with_suffix(".txt").write_text("\n".join(job.name for job in jobs))
            try:
                yield
            finally:
                listing.with_suffix(".txt").unlink()
        Path(f"{listing}.lock").unlink(missing_ok=True)

    @cached_property
    def _queued_here(self) -> dict[str, float]:
        """Each name, with the time at which a live launcher queued it."""
        listings = Path(self.root).glob(".queue-*.txt")
        live = [path for path in listings if _is_held(path.with_suffix(".lock"))]
        return {
            name: queued
            for path, queued in sorted((path, path.stat().st_mtime) for path in live)
            for name in path.read_text().splitlines()
        }

    @cached_property
    def _slurm_queue(self) -> set[str]:
        if not shutil.which("squeue"):
            return set()
        squeue = ["squeue", "--noheader", "--array", "--format=%i"]
        listing = subprocess.run(squeue, capture_output=True, text=True)
        if listing.returncode:
            raise SweepError(f"squeue failed: {listing.stderr.strip()}")
        return set(listing.stdout.split())

    def live_slurm_id(self, name: str) -> str | None:
        marker = Path(self.root, name, SLURM_ID)
        last_id = marker.read_text() if marker.exists() else None
        return last_id if last_id and last_id in self._slurm_queue else None

    def is_done(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.root, name, "done"))

    def state(self, job: Job) -> str:
        folder = os.path.join(self.root, job.name)
        if not os.path.isdir(folder):
            return "queued" if job.name in self._queued_here else "not launched"
        if self.is_done(job.name):
            return "done"
        if any(_is_held(os.path.join(folder, lock)) for lock in (JOB_LOCK, _RUN_LOCK)):
            return "running"
        if self.live_slurm_id(job.name):
            return "queued"
        failure = os.path.join(folder, FAILURE)
        # A failure from before the launch is about to be tried again.
        if os.path.exists(failure) and os.path.getmtime(failure) >= self._queued_here.get(
            job.name, 0
        ):
            return "failed"
        return "queued" if job.name in self._queued_here else "incomplete"

    def cause(self, job: Job) -> str:
        return (self.path(job) / FAILURE).read_text("utf-8")

    def record_failure(self, job: Job, cause: str) -> None:
        self.path(job).mkdir(parents=True, exist_ok=True)
        (self.path(job) / FAILURE).write_text(cause, "utf-8", "backslashreplace")

    def delete_unless_live(self, job: Job) -> bool:
        """Under the job's locks, so that nothing can start it between the look and the delete."""
        if self.state(job) not in ("failed", "incomplete"):
            return False
        with ExitStack() as locks:
            try:
                for name in (JOB_LOCK, _RUN_LOCK):
                    locks.enter_context(FileLock(self.path(job) / name, blocking=False))
            except Timeout:
                return False
            if self.is_done(job.name):
                return False
            shutil.rmtree(self.path(job))
        return True
