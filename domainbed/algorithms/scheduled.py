"""Algorithms whose step depends on how many they have taken."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from domainbed.algorithms.base import ERM, Algorithm, Terms
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.descent import restart
from domainbed.hyperparameters import Hparams


class Scheduled(Algorithm):
    """Counts its steps: `steps_taken` for choices on the host, `update_count` for arithmetic."""

    SAVES_COUNT = True  # as DomainBed's state dict does
    update_count: Tensor

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.steps_taken = 0
        self.register_buffer("update_count", torch.zeros(1, dtype=torch.int64), self.SAVES_COUNT)
        self.register_load_state_dict_post_hook(_follow_loaded_count)

    def phase(self) -> Hashable:
        """Equal for steps that run the same operations. Each phase gets a CUDA graph of its own."""
        return None

    def update(
        self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None = None
    ) -> dict[str, Any]:
        terms = super().update(minibatches, unlabeled)
        self.update_count += 1
        self.steps_taken += 1
        return terms


def _follow_loaded_count(algorithm: Scheduled, _: object) -> None:
    algorithm.steps_taken = int(algorithm.update_count)


class Annealed(Scheduled, ERM):
    """Its objective changes at given steps. Gradients jump there, so the optimizer restarts."""

    SWITCHES: ClassVar[Sequence[str]]  # the hyperparameters that hold those steps
    LR_AFTER_SWITCH = "lr"

    def has_reached(self, switch: str) -> bool:
        return self.steps_taken >= self.hparams[switch]

    def _is_switching(self) -> bool:
        return any(self.steps_taken == self.hparams[switch] for switch in self.SWITCHES)

    def phase(self) -> Hashable:
        return self._is_switching(), *map(self.has_reached, self.SWITCHES)

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        if self._is_switching():
            restart(self.optimizer, self.hparams[self.LR_AFTER_SWITCH])
        return super().train_step(minibatches, unlabeled)


class Alternating(Scheduled):
    """Trains a discriminator for `d_steps_per_g_step` steps, and then everything else for one."""

    def trains_discriminator(self) -> bool:
        turns = self.hparams["d_steps_per_g_step"]
        return (self.steps_taken + 1) % (turns + 1) < turns

    def phase(self) -> Hashable:
        return self.trains_discriminator()
