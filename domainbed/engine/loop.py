"""The training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from typing import Any

import torch
from tqdm import tqdm

from domainbed.core.distributed import leader_only
from domainbed.core.errors import UserError
from domainbed.core.progress import Progress
from domainbed.engine.execution import Attempt, Execution, execution_summary
from domainbed.engine.forecast import Forecast
from domainbed.engine.run_folder import RunFolder
from domainbed.engine.runtime import seed_everything
from domainbed.engine.steps import Stepper
from domainbed.engine.task import Task
from domainbed.model_selection import Record

_SECONDS_BETWEEN_LOSS_CHECKS = 5


class _Averages:
    """The terms since the last record, summed where they are, so that no step waits for them."""

    def __init__(self) -> None:
        self._sums: dict[str, Any] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)
        self._steps = 0
        self._started = self._checked = time.perf_counter()

    def add(self, terms: dict[str, Any], step: int) -> None:
        for name, term in terms.items():
            self._sums[name] += term.detach() if torch.is_tensor(term) else term
            self._counts[name] += 1
        self._steps += 1
        if time.perf_counter() - self._checked > _SECONDS_BETWEEN_LOSS_CHECKS:
            self.read(step)

    def read(self, step: int) -> dict[str, float]:
        means = {name: float(total) / self._counts[name] for name, total in self._sums.items()}
        for name, mean in means.items():
            if not math.isfinite(mean):
                raise UserError(f"{name} became {mean} by step {step}; try a lower learning rate")
        self._checked = time.perf_counter()
        return {**means, "step_time": (self._checked - self._started) / self._steps}


def train(task: Task, folder: RunFolder) -> dict[str, Any]:
    """Train from wherever the folder stands to the end, and return the summary."""
    if folder.is_done():
        return folder.read_summary()
    records, state, attempts = folder.rewind_to_checkpoint()
    if records:
        task.restore(state)
        _save_progress(task, records, folder)
        print(f"Resuming after step {records[-1]['step']}")
    del state

    task.algorithm.train()
    with Stepper(task, folder.failed_capture(), folder.note_failed_capture) as stepper:
        attempts = _take_steps(task, stepper, folder, records, attempts)
    return _finish(task, records, attempts, folder)


def _take_steps(
    task: Task, stepper: Stepper, folder: RunFolder, records: list[Record], attempts: list[Attempt]
) -> list[Attempt]:
    """Adds to the records, and returns the attempts with this one."""
    first_step = records[-1]["step"] + 1 if records else 0
    execution = Execution(attempts, first_step, task.runtime, stepper)
    averages, forecast = _Averages(), Forecast(task)
    with Progress(task.title, first_step, task.steps) as progress:
        # An evaluation may end the run, by lowering `task.steps`.
        for step in takewhile(lambda step: step < task.steps, count(first_step)):
            averages.add(stepper(step), step)
            progress.advance()
            if line := forecast.after_step(step):
                tqdm.write(line)
            if task.is_checkpoint(step):
                records.append({"step": step, **averages.read(step), **_evaluate(task, step)})
                attempts = execution.attempts()
                folder.add_checkpoint(records, task.state(), attempts)
                _save_progress(task, records, folder)
                progress.print_row(step, task.describe(records[-1]))
                averages = _Averages()
                forecast.after_checkpoint()
            elif task.log_interval and (step + 1) % task.log_interval == 0:
                progress.print_aside(step, averages.read(step))
    return attempts


@leader_only
def _save_progress(task: Task, records: list[Record], folder: RunFolder) -> None:
    with _inference(task):
        task.save_progress(records, folder.path)


@leader_only
def _finish(
    task: Task, records: list[Record], attempts: list[Attempt], folder: RunFolder
) -> dict[str, Any]:
    with _inference(task):
        summary = task.finish(records, folder.path) | execution_summary(attempts)
    folder.mark_done(summary, task.keeps_checkpoint)
    return summary


@contextmanager
def _inference(task: Task) -> Iterator[None]:
    task.algorithm.eval()
    # Each new batch size would be compiled anew, which costs more than evaluation does.
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        yield
    task.algorithm.train()


def _evaluate(task: Task, step: int) -> Record:
    finite = [weights.isfinite().all() for weights in task.algorithm.parameters()]
    if finite and not torch.stack(finite).all():
        raise UserError(f"the weights are not finite after step {step}; try a lower learning rate")
    seed_everything(task.seed, "evaluation")
    with _inference(task):
        return {**task.evaluate(step), "mem_gb": task.runtime.peak_memory_gb()}
