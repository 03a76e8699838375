"""A classifier's learning rate over its run. It follows from the step, so resuming is exact."""

import math

import torch
from torch import Tensor

from domainbed.algorithms.base import Algorithm
from domainbed.algorithms.descent import follow_schedule, optimizers_of
from domainbed.algorithms.overrides import reads_hparam
from domainbed.algorithms.registry import is_capturable
from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparams


def has_constant_rate(hparams: Hparams) -> bool:
    """After any warm-up. A run's steps then do not depend on how many it is to take."""
    return hparams.get("lr_schedule") != "cosine" and not hparams.get("cosine_decay")


class RateSchedule:
    """Rises in a line over the warm-up. Then it stays, or falls along a cosine towards zero."""

    def __init__(self, algorithm: Algorithm, device: torch.device) -> None:
        self._algorithm = algorithm
        # Code written for DomainBed may have hyperparameters of its own by these names.
        ours = {
            name: algorithm.hparams.get(name)
            for name in ("warmup_steps", "lr_schedule")
            if not reads_hparam(type(algorithm), name)
        }
        self._warmup_steps = ours.get("warmup_steps") or 0
        self._is_cosine = ours.get("lr_schedule") == "cosine"
        self._is_used = self._is_cosine or self._warmup_steps > 0
        if self._is_used and not optimizers_of(algorithm):
            raise UserError(
                f"{type(algorithm).__name__} has no optimizer among its attributes, so "
                "lr_schedule and warmup_steps cannot act on it"
            )
        self._factor: Tensor | float = 1.0
        if self._is_used and is_capturable(type(algorithm)):
            self._factor = torch.ones((), device=device)  # a graph would freeze a number

    def factor_at(self, step: int) -> float:
        if step < self._warmup_steps:
            return (step + 1) / self._warmup_steps
        if not self._is_cosine:
            return 1.0
        progress = (step - self._warmup_steps) / (self._algorithm.total_steps - self._warmup_steps)
        return (1 + math.cos(math.pi * progress)) / 2

    def move_to(self, step: int) -> None:
        """Runs outside any graph."""
        if isinstance(self._factor, Tensor):
            self._factor.fill_(self.factor_at(step))
        else:
            self._factor = self.factor_at(step)

    def apply(self) -> None:
        """Runs within the step, and is captured with it."""
        if self._is_used:
            for optimizer in optimizers_of(self._algorithm):
                follow_schedule(optimizer, self._factor)
