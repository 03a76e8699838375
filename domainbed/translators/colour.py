"""Changes of hue, saturation, contrast and brightness, for any number of channels."""

from typing import ClassVar

import torch
from torch import Tensor

from domainbed.hyperparameters import Hparam
from domainbed.translators.base import Translator


class Colour(Translator):
    NAME = "colour"
    HPARAMS: ClassVar = {"colour_strength": Hparam(1.0, maximum=1)}
    num_draws = 4

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        changes = self.settings["colour_strength"] * (2 * draws - 1)
        hue, saturation, contrast, brightness = changes.T[..., None, None, None]
        # Rolling RGB by one channel turns the hue by a third; rolling two channels swaps them.
        rolled = torch.where(hue > 0, images.roll(1, 1), images.roll(-1, 1))
        images = images.lerp(rolled, hue.abs())
        images = images.lerp(images.mean(1, keepdim=True), saturation)
        images = images.lerp(images.mean((1, 2, 3), keepdim=True), contrast / 2)
        return (images * (1 + brightness / 2)).clamp(0, 1)
