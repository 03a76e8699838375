"""What every featurizer shares."""

from torch import Tensor, nn

from domainbed.core.distributed import world
from munit.precision import MixedPrecision, autocast


class FeatureNetwork(MixedPrecision):
    """Computes in low precision when the runtime asks for it, and always returns float32.

    With autocast in here, and not around a whole step, outside algorithms get it unchanged,
    penalties stay in float32, and no cast of a weight outlives an optimizer step.
    """

    n_outputs: int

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
