"""Running a command, and reading its time and memory."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from sweeps.jobs import as_argv

OUTPUT = "{output}"  # in a flag's value, stands for a new, empty folder
_SECONDS_BETWEEN_LOOKS = 0.2


class CommandFailed(Exception):
    """The message is the command's last line."""


@dataclass(frozen=True)
class Command:
    program: list[str]  # what follows `python`
    flags: dict[str, Any]
    variables: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None
    python: str = sys.executable


class Timing(NamedTuple):
    seconds: list[float]
    peak_gb: float  # on the GPU, where the records tell it; otherwise of the largest process

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.median >= 1 else (1000, "ms")
        times = self.median, min(self.seconds), max(self.seconds)
        median, low, high = (f"{float(f'{scale * time:.3g}'):g}" for time in times)
        spread = f" ({low} to {high})" * (len(self.seconds) > 1)
        return f"{median} {unit}{spread}, {self.peak_gb:.1f} GB"


class _Running:
    def __init__(self, process: "subprocess.Popen[bytes]", scratch: Path) -> None:
        self._process, self._scratch, self._peak_bytes = process, scratch, 0
        self.started = time.perf_counter()

    def records(self) -> list[dict[str, Any]]:
        texts = [path.read_text() for path in self._scratch.rglob("results.jsonl")]
        return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]

    def peak_gb(self) -> float:
        on_gpu = max((record.get("mem_gb", 0) for record in self.records()), default=0)
        return on_gpu or self._peak_bytes / 2**30

    def wait(self, is_enough: Callable[[], bool] | None = None) -> None:
        while self._process.poll() is None:
            with suppress(psutil.Error):
                parent = psutil.Process(self._process.pid)
                sizes = [process.memory_info().rss for process in (parent, *parent.children(True))]
                self._peak_bytes = max(self._peak_bytes, *sizes)
            if is_enough and is_enough():
                return
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_BETWEEN_LOOKS)
        if self._process.returncode or (is_enough and not is_enough()):
            *_, last_line = "", *(self._scratch / "log").read_text().strip().splitlines()
            raise CommandFailed(last_line)


@contextmanager
def _started(command: Command) -> Iterator[_Running]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("wb") as log:
        flags = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in command.flags.items()}
        argv = [word.replace(OUTPUT, f"{folder}/output") for word in as_argv(flags)]
        with subprocess.Popen(
            [command.python, *command.program, *argv],
            cwd=command.folder,
            env=os.environ | command.variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process:
            try:
                yield _Running(process, Path(folder))
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with any loader processes


def time_whole(command: Command, repeats: int = 1) -> Timing:
    seconds, peaks = [], []
    for _ in range(repeats):
        with _started(command) as running:
            running.wait()
            seconds.append(time.perf_counter() - running.started)
            peaks.append(running.peak_gb())
    return Timing(seconds, max(peaks))


def time_call(function: Callable[[], object], samples: int = 3) -> Timing:
    """In this process, after one call to warm up."""
    seconds = timeit.repeat(function, number=1, repeat=1 + samples)[1:]
    return Timing(seconds, psutil.Process().memory_info().rss / 2**30)


def time_steps(command: Command, warm_up: int, samples: int) -> Timing:
    """From the records of a run that is then stopped. It compiles only if a user's run would."""
    with _started(command) as running:
        running.wait(lambda: len(running.records()) >= warm_up + samples)
        records = running.records()[warm_up : warm_up + samples]
        return Timing([record["step_time"] for record in records], running.peak_gb())
