"""Turning, zooming and shifting."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.hyperparameters import Hparam
from domainbed.translators.base import Translator

# The largest changes at strength 1.
_DEGREES = 45
_ZOOM = 0.15
_SHIFT = 0.075  # of the side


class Affine(Translator):
    NAME = "affine"
    HPARAMS: ClassVar = {"affine_strength": Hparam(1.0, maximum=4)}
    num_draws = 4

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        return self.warp(images, draws)

    def warp(self, maps: Tensor, draws: Tensor) -> Tensor:
        changes = self.settings["affine_strength"] * (2 * draws - 1)
        turn, zoom, right, down = changes.T[..., None, None]
        angle, scale = turn * math.radians(_DEGREES), (zoom * _ZOOM).exp()
        height, width = maps.shape[2:]
        # In pixels from the centre, so that an oblong image is not sheared.
        y, x = (torch.arange(n, device=maps.device) - (n - 1) / 2 for n in (height, width))
        y = y[:, None]
        source_x = scale * (angle.cos() * x - angle.sin() * y) / width + _SHIFT * right
        source_y = scale * (angle.sin() * x + angle.cos() * y) / height + _SHIFT * down
        grid = 2 * torch.stack([source_x, source_y], dim=3)
        return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)
