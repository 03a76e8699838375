"""A shallow network with fresh random weights (Ouyang et al. 2022): another contrast."""

from itertools import pairwise
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.base import Context, Translator
from domainbed.translators.moments import blend
from domainbed.translators.randomness import Randomness

_HIDDEN_WIDTHS = (2, 2, 2)
_LAYERS = len(_HIDDEN_WIDTHS) + 1
_SIDE = 3


class GIN(Translator):
    """It convolves within slices, since they may be thick."""

    NAME = "gin"
    HPARAMS: ClassVar = {"gin_strength": Hparam(1.0, maximum=1)}
    SPATIAL_DIMS = (2, 3)
    NEEDS_PIXELS = False

    def __init__(self, settings: Hparams, channels: int) -> None:
        super().__init__(settings)
        self.widths = list(pairwise([channels, *_HIDDEN_WIDTHS, channels]))
        self.weights_per_layer = [after * (1 + before * _SIDE**2) for before, after in self.widths]
        self.num_draws = 1 + _LAYERS + sum(self.weights_per_layer)

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls(cls.settings_in(context), context.input_shape[0])

    def draw(self, count: int, random: Randomness) -> Tensor:
        choices = random.uniform(count, 1 + _LAYERS)
        return torch.cat([choices, random.normal(count, sum(self.weights_per_layer))], dim=1)

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        share, sizes, *weights = draws.split([1, _LAYERS, *self.weights_per_layer], dim=1)
        # Slices take the place of the batch, and each image is a group of channels.
        slices = images.reshape(len(images) * images.shape[1], -1, *images.shape[-2:])
        slices = slices.transpose(0, 1)
        for layer, (_, outputs) in enumerate(self.widths):
            inputs = F.leaky_relu(slices) if layer else slices
            slices = _convolve(inputs, weights[layer].unflatten(1, (outputs, -1)), sizes[:, layer])
        changed = slices.transpose(0, 1).reshape(images.shape)
        return blend(images, changed, self.settings["gin_strength"] * share)


def _convolve(slices: Tensor, weights: Tensor, size: Tensor) -> Tensor:
    """`weights` is [image, output, a bias and then the kernels]."""
    kernels = weights[..., 1:].unflatten(2, (-1, _SIDE**2))
    # A kernel of one voxel is the large one with a zero rim, so that shapes never change.
    is_centre = torch.arange(_SIDE**2, device=size.device) == _SIDE**2 // 2
    kernels = kernels * (is_centre | (size[:, None, None, None] < 0.5))
    return F.conv2d(
        F.pad(slices, [_SIDE // 2] * 4, mode="replicate"),
        kernels.flatten(0, 1).unflatten(2, (_SIDE, _SIDE)),
        weights[..., 0].flatten(),
        groups=len(weights),
    )
