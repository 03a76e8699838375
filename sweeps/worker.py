"""A process that runs job after job, and so pays for imports and decoding once."""

import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, Self

from filelock import Timeout

from sweeps.errors import SweepError
from sweeps.folder import FAILURE, JOB_LOCK, LOG, SweepFolder, last_line
from sweeps.jobs import Job
from sweeps.locks import locked

DONE, FAILED, TAKEN = "done", "failed", "taken"  # taken: another launcher is running it
_SECONDS_FOR_A_LOOK = 0.5  # `status` holds a job's lock for a moment
_LONGEST_CAUSE = 1000


class Outcome(NamedTuple):
    state: str
    cause: str | None = None  # of a failure


class Worker:
    """The launcher's end. The process exits when its input closes, however the launcher ended."""

    def __init__(
        self, variables: dict[str, str] | None = None, ignored_signals: Sequence[int] = ()
    ) -> None:
        self._ignored_signals = ignored_signals
        self._variables = os.environ | (variables or {})
        self._process: subprocess.Popen[str] | None = None
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped = True
        self._end_process()

    def run(self, root: str, job: Job) -> Outcome:
        if self._stopped:
            return Outcome(TAKEN)
        if job.needs_own_process():
            self._end_process()
        outcome = self._ask(root, job)
        if self._process and self._process.poll() == os.EX_TEMPFAIL and not self._stopped:
            self._end_process()  # the job has asked to go on in a new one
            outcome = self._ask(root, job)
        if outcome.cause and not self._stopped:
            SweepFolder(root).record_failure(job, outcome.cause)
        if outcome.state == FAILED or job.needs_own_process():
            self._end_process()  # a failure can leave the device unusable
        return outcome

    def _ask(self, root: str, job: Job) -> Outcome:
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self._variables,
            start_new_session=True,  # Ctrl-C is the launcher's to handle: it is no job's failure
            preexec_fn=self._ignore_signals if self._ignored_signals else None,
        )
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            print(json.dumps([root, job]), file=process.stdin, flush=True)
            if reply := process.stdout.readline():
                return Outcome(*json.loads(reply))
        code = process.wait()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
        return Outcome(FAILED, f"its process {how}")

    def _ignore_signals(self) -> None:
        for number in self._ignored_signals:
            signal.signal(number, signal.SIG_IGN)

    def _end_process(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()


def _run_unless_taken(sweep: SweepFolder, job: Job) -> Outcome:
    try:
        sweep.path(job).mkdir(parents=True, exist_ok=True)
        with locked(sweep.path(job) / JOB_LOCK, _SECONDS_FOR_A_LOOK):
            cause = None if sweep.is_done(job.name) else _run(sweep, job)
    except Timeout:
        return Outcome(TAKEN)
    except (OSError, SweepError) as error:
        cause = f"error: {error}"
    if cause is None:
        return Outcome(DONE)
    return Outcome(FAILED, " ".join(cause.split())[:_LONGEST_CAUSE])


def _run(sweep: SweepFolder, job: Job) -> str | None:
    """The cause, if it fails."""
    folder = sweep.path(job)
    (folder / FAILURE).unlink(missing_ok=True)
    with (folder / LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(log.fileno(), stream.fileno())
    if cause := _run_module(job.module, job.argv(sweep.root), folder / LOG):
        print(cause, file=sys.stderr, flush=True)
        return cause
    if not sweep.is_done(job.name):  # its results are elsewhere
        (folder / "done").touch()
    (folder / "checkpoint.pt").unlink(missing_ok=True)  # a job is never given more steps
    return None


def _run_module(module: str, argv: list[str], log: Path) -> str | None:
    sys.argv[1:] = argv
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, str):
            return stop.code.strip() or "it exited with an empty message"
        if stop.code:  # it has printed why
            sys.stdout.flush()
            sys.stderr.flush()
            return f"exit code {stop.code}: {last_line(log) or 'it printed nothing'}"
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}"
    finally:
        sys.stdout.flush()
        gc.collect()
    return None


def _serve() -> None:
    requests = SimpleQueue[str]()
    incoming, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        for line in incoming:
            requests.put(line)
        os._exit(1)  # at once, even in mid-job: jobs resume

    threading.Thread(target=listen, daemon=True).start()
    while True:
        root, fields = json.loads(requests.get())
        outcome = _run_unless_taken(SweepFolder(root), Job(*fields))
        print(json.dumps(outcome), file=replies, flush=True)
        if not gc.get_freeze_count():  # or every collection would go through all that was imported
            gc.freeze()


if __name__ == "__main__":
    _serve()
