"""SWAD (Cha et al. 2021): the mean of the weights at every step of the validation loss's valley."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.datasets.splits import SplitDataset
from domainbed.hyperparameters import Hparams
from domainbed.model_selection import Record, Rule, mean
from domainbed.networks.batch_norm import live_batch_norms
from domainbed.tasks.classification import ClassificationTask
from domainbed.tasks.supervised import Setup
from munit import Translator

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


class SwadTask(ClassificationTask):
    """The run ends when the valley closes. Its last record and its models are the average's."""

    def __init__(self, setup: Setup, data: SplitDataset, translator: Translator | None) -> None:
        super().__init__(setup, data, translator)
        self.validation_keys = self.rule.keys or self.rules["validation"].keys
        self.rule = self.rules["last"] = Rule("SWAD")
        self.weights = [parameter.detach() for parameter in self.algorithm.parameters()]
        self.losses: list[float] = []
        self.stretches: list[Stretch] = []  # only those that may yet count, merged where possible
        self.current: list[Stretch] = []
        self.averaged_steps: list[int] = []

    def after_step(self) -> None:
        weights = self.weights if self.current else [tensor.clone() for tensor in self.weights]
        self.current = merge([*self.current, Stretch(len(self.losses), 1, weights)])

    def scores(self, step: int) -> Record:
        self.losses.append(mean([self._loss_on(key) for key in self.validation_keys]))
        stretches, self.current = self.stretches + self.current, []
        valley = find_valley(self.losses, self.hparams)
        if valley is None:
            self.stretches = stretches[-self.hparams["swad_n_converge"] :]
        else:
            self.stretches = [
                *merge([s for s in stretches if valley.first <= s.evaluation <= valley.last_low]),
                *merge([s for s in stretches if valley.last_low < s.evaluation]),
            ]
        if valley and valley.is_closed:
            self._end_with(self.stretches[:1], step)
        elif step == self.steps - 1:  # a loss that is still falling leaves the last stretch
            self._end_with(self.stretches if valley else self.stretches[-1:], step)
        return {"validation_loss": self.losses[-1], **super().scores(step)}

    def _loss_on(self, key: str) -> float:
        scored = self.scored[key]
        logits = self.predict_logits(scored.store, scored.split)
        return F.cross_entropy(logits, torch.from_numpy(scored.labels)).item()

    def _end_with(self, stretches: Sequence[Stretch], step: int) -> None:
        (average,) = merge(stretches)
        torch._foreach_copy_(self.weights, average.mean_weights)
        last = min(average.evaluation * self.checkpoint_freq, step)
        self.averaged_steps = [last - average.steps + 1, last]
        self.steps, self.stretches = step + 1, []
        self._estimate_batch_statistics()

    def _estimate_batch_statistics(self) -> None:
        """Averaged weights give activations that no step has seen."""
        if norms := live_batch_norms(self.algorithm.train()):
            for batch in range(_BATCHES_FOR_STATISTICS):
                for norm in norms:
                    vars(norm)["momentum"] = 1 / (batch + 1)
                minibatches, _ = self.prepare(*self.fetch(self.steps + batch))
                self.algorithm.predict(torch.cat([images for images, _ in minibatches]))
        self.algorithm.eval()

    def state(self) -> dict[str, Any]:
        own = self.steps, self.losses, list(map(tuple, self.stretches)), self.averaged_steps
        return super().state() | {"swad": own}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.steps, self.losses, stretches, self.averaged_steps = state["swad"]
        self.stretches = [
            Stretch(evaluation, steps, [tensor.to(self.runtime.device) for tensor in weights])
            for evaluation, steps, weights in stretches
        ]

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        swad = {"averaged_steps": self.averaged_steps, "planned_steps": self.setup.schedule.steps}
        return super().finish(records, folder) | {"swad": swad}
