"""What every featurizer shares."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from domainbed.core.distributed import world
from munit.precision import MixedPrecision, autocast

# There, CUDA's gradient of a padded average pool ignores the padding if channels are last.
_POOLS_WRONGLY = torch.__version__ < "2.14.1"


class _ChannelsFirstPooling(TorchFunctionMode):
    """The function is intercepted because some backbones call it directly, with no module."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.avg_pool2d:
            padding = args[3] if len(args) > 3 else kwargs.get("padding", 0)
            if padding not in (0, (0, 0)):
                args = (args[0].contiguous(), *args[1:])
        return function(*args, **kwargs)


class FeatureNetwork(MixedPrecision):
    """Computes in low precision when the runtime asks for it, and always returns float32.

    With autocast in here, and not around a whole step, outside algorithms get it unchanged,
    penalties stay in float32, and no cast of a weight outlives an optimizer step.
    """

    n_outputs: int

    def features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def features_and_stages(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Also what some layers give on the way, each as [image, channel, ...]."""
        features = self.features(x)
        return features, [features]

    def forward(self, x: Tensor, with_stages: bool = False) -> Any:
        """Stages stay in the precision that they were computed in."""
        pooling = _ChannelsFirstPooling() if _POOLS_WRONGLY and not x.is_cpu else nullcontext()
        with autocast(x, self.autocast_dtype), pooling:
            if not with_stages:
                return self.features(x).to(x.dtype)
            features, stages = self.features_and_stages(x)
            return features.to(x.dtype), stages


class Dropout(nn.Dropout):
    """With masks that an image gets however many processes share its batch."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * (world().rand(*input.shape, device=input.device) >= self.p) / (1 - self.p)
