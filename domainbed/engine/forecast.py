"""How long a run will take, from its first steps and its first evaluation."""

import time

from domainbed.engine.task import Task

_SECONDS_TO_MEASURE = 2
_SECONDS_OF_A_SLOW_STEP = 20  # beside which warming up does not matter
_WARM_UP_STEPS = {"cpu": 1, "cuda": 6}  # on a GPU, they compile and capture


def duration_text(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


class Forecast:
    """Gives one line, as soon as it knows enough. A run that ends before then needs none."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._unmeasured_steps = _WARM_UP_STEPS[task.runtime.device.type]
        self._steps, self._step_seconds, self._checkpoint_seconds = 0, 0.0, 0.0
        self._has_spoken = False
        self._clock = time.perf_counter()

    def _lap(self) -> float:
        previous, self._clock = self._clock, time.perf_counter()
        return self._clock - previous

    def after_checkpoint(self) -> None:
        self._checkpoint_seconds = self._lap()

    def after_step(self, step: int) -> str | None:
        seconds, task = self._lap(), self._task
        if self._has_spoken:
            return None
        if self._unmeasured_steps and (task.runtime.on_gpu or seconds < _SECONDS_OF_A_SLOW_STEP):
            self._unmeasured_steps -= 1
            return None
        self._steps += 1
        self._step_seconds += seconds
        if self._step_seconds < _SECONDS_TO_MEASURE:
            return None
        self._has_spoken = True
        steps_left = task.steps - step - 1
        checkpoints_left = -(-steps_left // task.checkpoint_freq)
        total = steps_left * self._step_seconds / self._steps
        total += checkpoints_left * self._checkpoint_seconds
        rest = "" if self._checkpoint_seconds else ", and its evaluations"
        return f"Expected time: about {duration_text(total)} more{rest}"
