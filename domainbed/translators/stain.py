"""Stain jitter (Tellez et al. 2018; Gao et al. 2023): scale and shift each stain's density."""

from typing import ClassVar

import torch
from torch import Tensor

from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.base import Context, Translator

# Optical densities in red, green and blue (Ruifrok and Johnston 2001).
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)


class Stain(Translator):
    NAME = "stain"
    HPARAMS: ClassVar = {
        "stain_strength": Hparam(0.1, below=1),
        # The value of white when densities are taken. At 1, scaling leaves the background white.
        "stain_white": Hparam(255.0, above=0, former=1.0),
    }
    num_draws = 6
    mix: Tensor
    unmix: Tensor

    def __init__(self, settings: Hparams) -> None:
        super().__init__(settings)
        self.register_buffer("mix", torch.tensor([HAEMATOXYLIN, EOSIN, DAB]))
        self.register_buffer("unmix", self.mix.inverse())

    @classmethod
    def check_fits(cls, context: Context) -> None:
        super().check_fits(context)
        if context.input_shape[0] != 3:
            raise UserError("the translator stain needs RGB images")

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        white = self.settings["stain_white"]
        changes = self.settings["stain_strength"] * (2 * draws - 1)
        scale, shift = changes.view(-1, 2, 1, 1, 3).unbind(1)
        stains = -(white * images.movedim(1, 3).clamp(min=1 / 255)).log() @ self.unmix
        light = (-(stains * (1 + scale) + shift) @ self.mix).exp()
        return (light / white).clamp(max=1).movedim(3, 1)
