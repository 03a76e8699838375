"""Where a translator's random numbers come from. Each call gives one row for each image."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from domainbed.core.distributed import world


class Randomness(Protocol):
    def uniform(self, count: int, width: int) -> Tensor: ...

    def normal(self, count: int, width: int) -> Tensor: ...


class StepRandomness:
    """From the device's generator, which each step seeds and a replayed graph advances."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def uniform(self, count: int, width: int) -> Tensor:
        return world().rand(count, width, device=self._device)

    def normal(self, count: int, width: int) -> Tensor:
        return world().randn(count, width, device=self._device)


class FixedRandomness:
    """From a seed alone, and so the same on every device. The numbers are on the host."""

    def __init__(self, seed: int) -> None:
        self._generator = np.random.default_rng(seed)

    def uniform(self, count: int, width: int) -> Tensor:
        return self._as_tensor(self._generator.random((count, width), np.float32))

    def normal(self, count: int, width: int) -> Tensor:
        return self._as_tensor(self._generator.standard_normal((count, width), np.float32))

    def _as_tensor(self, numbers: np.ndarray) -> Tensor:
        return torch.from_numpy(numbers).to(torch.get_default_dtype())
