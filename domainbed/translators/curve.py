"""A random intensity curve, which may reverse the order of tissues, as another sequence does."""

from typing import ClassVar, Self

import torch
from torch import Tensor

from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.base import Context, Translator
from domainbed.translators.moments import blend, to_unit_range

_KNOTS = 6


class Curve(Translator):
    NAME = "curve"
    HPARAMS: ClassVar = {"curve_strength": Hparam(1.0, maximum=1)}
    SPATIAL_DIMS = (2, 3)
    NEEDS_PIXELS = False

    def __init__(self, settings: Hparams, channels: int) -> None:
        super().__init__(settings)
        self.num_draws = 1 + channels * _KNOTS

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls(cls.settings_in(context), context.input_shape[0])

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        share, heights = draws[:, 0], draws[:, 1:].unflatten(1, (-1, _KNOTS))
        places = to_unit_range(images).flatten(2) * (_KNOTS - 1)
        knot = places.long().clamp(0, _KNOTS - 2)
        curved = torch.lerp(heights.gather(2, knot), heights.gather(2, knot + 1), places - knot)
        return blend(images, curved.view(images.shape), self.settings["curve_strength"] * share)
