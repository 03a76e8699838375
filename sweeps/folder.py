"""A sweep's folder: the jobs that were planned in it, and the true state of each."""

import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from filelock import Timeout

from sweeps.errors import SweepError
from sweeps.jobs import Job
from sweeps.locks import is_held, locked

PLAN_FORMAT = 1
JOB_LOCK, LOG, FAILURE, SLURM_ID = ".job", "job.log", "failed.txt", ".slurm"
_RUN_LOCK = ".lock"  # held by the command itself, however it was started
SLURM_LOGS = "slurm"
STATES = ("done", "running", "queued", "failed", "incomplete", "not launched")
_DELETED = ".deleted-"
_LOG_TAIL_BYTES = 2000


def write_whole(path: Path, text: str) -> None:
    """A kill or a full disk leaves the old file, and never part of the new one."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        with scratch.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise SweepError(f"cannot write {path}: {error.strerror}") from error
    finally:
        scratch.unlink(missing_ok=True)


def last_line(log: Path) -> str:
    """The last that is not blank. It is empty if there is none, or no such file."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
            tail = file.read().decode("utf-8", "replace")
    except OSError:
        return ""
    return tail.strip().rpartition("\n")[2]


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
            is_newer = plan["format"] != PLAN_FORMAT
            jobs = [] if is_newer else [Job(*fields) for fields in plan["jobs"]]
        except FileNotFoundError:
            return []
        except (ValueError, RecursionError, KeyError, TypeError) as error:
            raise SweepError(f"{self._plan} is damaged; delete it and launch again") from error
        if is_newer:
            raise SweepError(f"{self._plan} is from a newer version of this package")
        return jobs

    def add_jobs(self, jobs: Iterable[Job]) -> None:
        os.makedirs(self.root, exist_ok=True)
        with locked(Path(self.root, ".planning")):
            by_name = {job.name: job for job in (*self.planned_jobs(), *jobs)}
            plan = {"format": PLAN_FORMAT, "jobs": list(by_name.values())}
            write_whole(self._plan, json.dumps(plan))

    @contextmanager
    def queueing(self, jobs: Iterable[Job]) -> Iterator[None]:
        """These count as queued for as long as this process lives in the block."""
        listing = Path(self.root, f".queue-{uuid.uuid4().hex}")
        with locked(f"{listing}.lock"):
            write_whole(listing.with_suffix(".txt"), "\n".join(job.name for job in jobs))
            try:
                yield
            finally:
                listing.with_suffix(".txt").unlink()
        Path(f"{listing}.lock").unlink(missing_ok=True)

    @cached_property
    def _queued_here(self) -> dict[str, float]:
        """Each name, with the time at which a live launcher queued it."""
        queued: dict[str, float] = {}
        for listing in sorted(Path(self.root).glob(".queue-*.txt")):
            if is_held(listing.with_suffix(".lock")):
                with suppress(FileNotFoundError):  # its launcher has just ended
                    names = listing.read_text("utf-8").splitlines()
                    queued |= dict.fromkeys(names, listing.stat().st_mtime)
        return queued

    @cached_property
    def _slurm_queue(self) -> set[str]:
        if not shutil.which("squeue"):
            return set()
        # Hidden partitions, or the filters in a user's SQUEUE_ variables, would hide live jobs.
        squeue = ["squeue", "--all", "--noheader", "--array", "--format=%i"]
        variables = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        listing = subprocess.run(squeue, capture_output=True, text=True, env=variables)
        if listing.returncode:
            raise SweepError(f"squeue failed: {listing.stderr.strip()}")
        return set(listing.stdout.split())

    def _last_slurm_id(self, name: str) -> str:
        return last_line(Path(self.root, name, SLURM_ID))

    def live_slurm_id(self, name: str) -> str | None:
        last_id = self._last_slurm_id(name)
        return last_id if last_id and last_id in self._slurm_queue else None

    def is_done(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.root, name, "done"))

    def state(self, job: Job) -> str:
        folder = os.path.join(self.root, job.name)
        if not os.path.isdir(folder):
            return "queued" if job.name in self._queued_here else "not launched"
        if self.is_done(job.name):
            return "done"
        if any(is_held(os.path.join(folder, lock)) for lock in (JOB_LOCK, _RUN_LOCK)):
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
        """Why a job is failed or incomplete. One that was killed had no time to record it."""
        folder = self.path(job)
        if recorded := last_line(folder / FAILURE):
            return recorded
        if job.needs and (recorded := last_line(Path(self.root, job.needs, FAILURE))):
            return f"{job.needs} failed: {recorded}"
        logs = [folder / "err.txt", folder / LOG]
        if slurm_id := self._last_slurm_id(job.name):
            logs.insert(0, Path(self.root, SLURM_LOGS, f"{slurm_id}_0_log.err"))
        for log in logs:
            if line := last_line(log):
                return f"it stopped early, and {log.name} ends with: {line}"
        return "it stopped with no message: it was interrupted or killed, or the disk was full"

    def record_failure(self, job: Job, cause: str) -> None:
        """A full disk, which may be the cause, must not end the launcher too."""
        with suppress(OSError):
            self.path(job).mkdir(parents=True, exist_ok=True)
            (self.path(job) / FAILURE).write_text(cause, "utf-8", "backslashreplace")

    def delete_unless_live(self, job: Job) -> bool:
        """Under the job's locks, so that nothing can start it between the look and the delete."""
        if self.state(job) not in ("failed", "incomplete"):
            return False
        with ExitStack() as locks:
            try:
                for name in (JOB_LOCK, _RUN_LOCK):
                    locks.enter_context(locked(self.path(job) / name, seconds=0))
            except Timeout:
                return False
            if self.is_done(job.name):
                return False
            # NFS cannot remove a folder that holds open files, such as these locks.
            moved = self.path(job).rename(Path(self.root, _DELETED + uuid.uuid4().hex))
        shutil.rmtree(moved)
        return True

    def finish_deleting(self) -> None:
        """Remove what an interrupted `delete_unless_live` left."""
        for folder in Path(self.root).glob(f"{_DELETED}*"):
            shutil.rmtree(folder, ignore_errors=True)
