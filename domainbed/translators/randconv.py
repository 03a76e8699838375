"""Random convolution (Xu et al. 2021): shapes stay, and colours and textures change."""

from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.base import Context, Translator
from domainbed.translators.randomness import Randomness

_WITHIN_AN_IMAGE = (1, 2, 3)


class RandConv(Translator):
    NAME = "randconv"
    HPARAMS: ClassVar = {"randconv_strength": Hparam(1.0, maximum=1)}

    def __init__(self, settings: Hparams, channels: int, side: int) -> None:
        super().__init__(settings)
        # Kernels of up to 7 px suit 224 px. On a small image they would smear its shapes.
        self.radius = min(max(side // 32, 1), 3)
        self.kernel_shape = (channels, channels, 2 * self.radius + 1, 2 * self.radius + 1)
        self.num_draws = 2 + torch.Size(self.kernel_shape).numel()

    @classmethod
    def build(cls, context: Context) -> Self:
        channels, *sides = context.input_shape
        return cls(cls.settings_in(context), channels, min(sides))

    def draw(self, count: int, random: Randomness) -> Tensor:
        return torch.cat([random.uniform(count, 2), random.normal(count, self.num_draws - 2)], 1)

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        share, size = draws[:, :2].T[..., None, None, None]
        kernels = draws[:, 2:].unflatten(1, self.kernel_shape) * self._mask(size)[:, None]
        mean = images.mean(_WITHIN_AN_IMAGE, keepdim=True)
        centred = images - mean
        filtered = self._convolve_each(centred, kernels)
        filtered = filtered * _length(centred) / (_length(filtered) + 1e-6)
        return images.lerp(mean + filtered, self.settings["randconv_strength"] * share).clamp(0, 1)

    def _mask(self, size: Tensor) -> Tensor:
        """A smaller kernel is the largest one with a zero rim, so that shapes never change."""
        offsets = torch.arange(-self.radius, self.radius + 1, device=size.device).abs()
        return offsets.maximum(offsets[:, None]) <= size * (self.radius + 1)

    def _convolve_each(self, images: Tensor, kernels: Tensor) -> Tensor:
        padded = F.pad(images, [self.radius] * 4, mode="replicate")
        as_one = F.conv2d(padded.flatten(0, 1)[None], kernels.flatten(0, 1), groups=len(images))
        return as_one.reshape(images.shape)


def _length(images: Tensor) -> Tensor:
    return torch.linalg.vector_norm(images, dim=_WITHIN_AN_IMAGE, keepdim=True)
