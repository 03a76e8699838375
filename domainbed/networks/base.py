"""What every featurizer shares."""

import torch
from torch import Tensor, nn

from domainbed.core.distributed import world
from munit.precision import autocast


class FeatureNetwork(nn.Module):
    """Computes in low precision when the runtime asks for it, and always returns float32.

    With autocast in here, and not around a whole step, outside algorithms get it unchanged,
    penalties stay in float32, and no cast of a weight outlives an optimizer step.
    """

    n_outputs: int
    autocast_dtype: torch.dtype | None = None

    def features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        with autocast(x, self.autocast_dtype):
            return self.features(x).to(x.dtype)


class Dropout(nn.Dropout):
    """With masks that an image gets however many processes share its batch."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * (world().rand(*input.shape, device=input.device) >= self.p) / (1 - self.p)
