"""How long some jobs will take, from a rehearsal of each kind."""

import io
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from domainbed.config.shared import ExecutionConfig
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper
from domainbed.runs.base import Run
from domainbed.runs.classification.features import FeatureInputs
from domainbed.runs.classification.images import ImageRun
from domainbed.runs.classification.row_cache import Compute, RowCache
from domainbed.sweeping.trainers import TRAIN
from sweeps.jobs import Job

_SECONDS_TO_MEASURE = 0.3
_SECONDS_TO_FINISH_A_JOB = 1  # its curves and files


def _seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _seconds_when_warm(work: Callable[[], object]) -> float:
    work()
    times = [_seconds_of(work)]
    while sum(times) < _SECONDS_TO_MEASURE:
        times.append(_seconds_of(work))
    return sum(times) / len(times)


class FeatureBill:
    """The features that runs would have to compute. Each counts once, since runs share them."""

    def __init__(self) -> None:
        self.missing: dict[Path, set[int]] = {}
        self.seconds_per_image = 0.0

    @property
    def seconds(self) -> float:
        return self.seconds_per_image * sum(map(len, self.missing.values()))


class PlaceholderFeatures(FeatureInputs):
    """Gives random features, and adds the real ones to a bill."""

    def __init__(self, bill: FeatureBill, *arguments: Any) -> None:
        self._bill = bill
        super().__init__(*arguments)

    def read(
        self, cache: RowCache, items: np.ndarray, compute: Compute, title: str, regroup: bool
    ) -> np.ndarray:
        missing = cache.missing(items)
        self._bill.missing.setdefault(cache.folder, set()).update(missing.tolist())
        if len(missing) and not self._bill.seconds_per_image:
            batch = items[: self.batch_size]
            self._bill.seconds_per_image = _seconds_when_warm(lambda: compute(batch)) / len(batch)
        shape = len(items), self._backbone.width
        return np.random.default_rng(0).standard_normal(shape, np.float32)


def expected_seconds(jobs_by_method: Sequence[Sequence[Job]], device: str | None) -> float:
    """Of the jobs, one after another. None of them may need a MUNIT that is still to be trained."""
    bill, seconds, evaluation = FeatureBill(), 0.0, None
    with (
        tempfile.TemporaryDirectory() as empty,
        redirect_stdout(io.StringIO()),
        Runtime.started(ExecutionConfig(device=device)) as runtime,
    ):
        start = partial(_started_run, folder=empty, runtime=runtime, bill=bill)
        for jobs in jobs_by_method:
            run = start(jobs[0])
            evaluation = evaluation or _evaluation_seconds(run)
            evaluations = sum(map(run.is_checkpoint, range(run.steps)))
            each = run.steps * _step_seconds(run) + evaluations * evaluation
            # The first start has filled the caches. Other splits may need other translated views.
            has_views = run.translation is not None and run.hparams.get("freeze_backbone")
            del run
            starts = [_seconds_of(partial(start, job)) for job in (jobs if has_views else jobs[:1])]
            seconds += len(jobs) * (each + min(starts) + _SECONDS_TO_FINISH_A_JOB)
    torch.cuda.empty_cache()  # the workers need the memory
    return seconds + bill.seconds


def _started_run(job: Job, folder: str, runtime: Runtime, bill: FeatureBill) -> Run[Any]:
    run = TRAIN.prepare_run(TRAIN.read(job.flags | {"output_dir": folder}), runtime)
    if isinstance(run, ImageRun):
        run.feature_inputs = partial(PlaceholderFeatures, bill)
    return run.start()


def _step_seconds(run: Run[Any]) -> float:
    run.pixels_per_step = 0  # so that nothing is compiled for these few steps
    run.algorithm.train()
    steps = count()
    with Stepper(run, may_capture=False) as take_step:
        return _seconds_when_warm(lambda: take_step(min(next(steps), run.steps - 1)))


def _evaluation_seconds(run: Run[Any]) -> float:
    run.algorithm.eval()
    with torch.no_grad():
        return _seconds_of(partial(run.scores, 0))
