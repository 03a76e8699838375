"""SWAD (Cha et al. 2021): the mean of the weights at every step of the validation loss's valley."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from domainbed.engine.task import Task
from domainbed.hyperparameters import Hparams
from domainbed.model_selection import Record, Rule, mean
from domainbed.networks.batch_norm import live_batch_norms

_BATCHES_FOR_STATISTICS = 100


class Valley(NamedTuple):
    """In evaluations. Those from `first` to `last_low` are averaged, whatever comes next."""

    first: int
    last_low: int
    is_closed: bool


def find_valley(losses: Sequence[float], hparams: Hparams) -> Valley | None:
    """It opens at a loss that the next few do not beat, and closes after some that are too high."""
    window = hparams["swad_n_converge"]
    for first in range(len(losses) - window + 1):
        floor = losses[first : first + window]
        if losses[first] == min(floor):
            ceiling = max(mean(floor) * (1 + hparams["swad_tolerance_ratio"]), losses[first])
            last_low = max(k for k, loss in enumerate(losses) if loss <= ceiling)
            is_closed = len(losses) - 1 - last_low >= hparams["swad_n_tolerance"]
            return Valley(first, last_low, is_closed)
    return None


class Stretch(NamedTuple):
    """Consecutive steps, up to and including an evaluation."""

    evaluation: int
    steps: int
    mean_weights: list[Tensor]


def merge(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Into one, or none. The first one's tensors are reused."""
    if not stretches:
        return []
    _, steps, weights = stretches[0]
    for other in stretches[1:]:
        steps += other.steps
        torch._foreach_lerp_(weights, other.mean_weights, other.steps / steps)
    return [Stretch(stretches[-1].evaluation, steps, weights)]


class Swad:
    """A part of any run. It ends the run when the valley closes, with the average as its model."""

    RULE = Rule("SWAD")

    def __init__(self, task: Task, hparams: Hparams, validation_loss: Callable[[], float]) -> None:
        self._task, self._hparams, self._validation_loss = task, hparams, validation_loss
        self._planned_steps = task.steps
        self._weights = [parameter.detach() for parameter in task.algorithm.parameters()]
        self.losses: list[float] = []
        self._stretches: list[Stretch] = []  # only those that may yet count, merged where possible
        self._current: list[Stretch] = []
        self._averaged_steps: list[int] = []

    def after_step(self) -> None:
        weights = self._weights if self._current else [tensor.clone() for tensor in self._weights]
        self._current = merge([*self._current, Stretch(len(self.losses), 1, weights)])

    def before_evaluation(self, step: int) -> Record:
        """At the last one, the average replaces the weights."""
        self.losses.append(self._validation_loss())
        stretches, self._current = self._stretches + self._current, []
        valley = find_valley(self.losses, self._hparams)
        if valley is None:
            self._stretches = stretches[-self._hparams["swad_n_converge"] :]
        else:
            self._stretches = [
                *merge([s for s in stretches if valley.first <= s.evaluation <= valley.last_low]),
                *merge([s for s in stretches if valley.last_low < s.evaluation]),
            ]
        if valley and valley.is_closed:
            self._end_with(self._stretches[:1], step)
        elif step == self._task.steps - 1:  # a loss that is still falling leaves the last stretch
            self._end_with(self._stretches if valley else self._stretches[-1:], step)
        return {"validation_loss": self.losses[-1]}

    def _end_with(self, stretches: Sequence[Stretch], step: int) -> None:
        (average,) = merge(stretches)
        torch._foreach_copy_(self._weights, average.mean_weights)
        last = list(filter(self._task.is_checkpoint, range(step + 1)))[average.evaluation]
        self._averaged_steps = [last - average.steps + 1, last]
        self._task.steps, self._stretches = step + 1, []
        estimate_batch_statistics(self._task)

    def state(self) -> tuple[Any, ...]:
        stretches = list(map(tuple, self._stretches))
        return self._task.steps, self.losses, stretches, self._averaged_steps

    def restore(self, state: tuple[Any, ...]) -> None:
        self._task.steps, self.losses, stretches, self._averaged_steps = state
        self._stretches = [
            Stretch(evaluation, steps, [tensor.to(self._task.runtime.device) for tensor in weights])
            for evaluation, steps, weights in stretches
        ]

    def summary(self) -> dict[str, Any]:
        steps = {"averaged_steps": self._averaged_steps, "planned_steps": self._planned_steps}
        return {"swad": steps}


def estimate_batch_statistics(task: Task) -> None:
    """Averaged weights give activations that no step has seen."""
    if norms := live_batch_norms(task.algorithm.train()):
        for batch in range(_BATCHES_FOR_STATISTICS):
            for norm in norms:
                vars(norm)["momentum"] = 1 / (batch + 1)
            minibatches, _ = task.prepare(*task.fetch(task.steps + batch))
            task.algorithm.predict(torch.cat([images for images, _ in minibatches]))
    task.algorithm.eval()
