"""A smooth gain across the scan, as from another coil."""

from typing import ClassVar, Self

import torch.nn.functional as F
from torch import Tensor

from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.base import Context, Translator
from domainbed.translators.moments import to_unit_range, with_moments_of

_KNOTS = 4  # along each axis


class BiasField(Translator):
    NAME = "bias_field"
    HPARAMS: ClassVar = {"bias_field_strength": Hparam(1.0, maximum=5)}  # the largest log gain
    SPATIAL_DIMS = (2, 3)
    NEEDS_PIXELS = False

    def __init__(self, settings: Hparams, sides: tuple[int, ...]) -> None:
        super().__init__(settings)
        self.knots = [_KNOTS] * len(sides)
        self.num_draws = _KNOTS ** len(sides)

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls(cls.settings_in(context), context.input_shape[1:])

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        knots = self.settings["bias_field_strength"] * (2 * draws - 1).view(-1, 1, *self.knots)
        mode = "trilinear" if len(self.knots) == 3 else "bilinear"
        log_gain = F.interpolate(knots, images.shape[2:], mode=mode, align_corners=True)
        return with_moments_of(images, to_unit_range(images) * log_gain.exp())
