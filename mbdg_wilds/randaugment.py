"""RandAugment (Cubuk et al. 2020) as WILDS' recipes use it, on whole batches.

A mirror image, two of fourteen changes at random strengths, and a grey square. Every change is
computed for every image, so that a step makes no choice on the host.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.datasets.augmentation import luminance
from domainbed.translators import Translator

COLOUR_CHANGES = (
    *("identity", "autocontrast", "equalize", "posterize", "solarize"),
    *("brightness", "colour", "contrast", "sharpness"),
)
CHANGES = (*COLOUR_CHANGES, "rotate", "shear_x", "shear_y", "shift_x", "shift_y")
_DEGREES = 30
_SHEAR = _SHIFT = 0.3
_CUTOUT_SIDE = 0.5
_CUTOUT_COLOUR = (125 / 255, 123 / 255, 114 / 255)


class RandAugment(Translator):
    num_draws = 8
    cutout_colour: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("cutout_colour", torch.tensor(_CUTOUT_COLOUR)[:, None, None])

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        mirror, first, second, square = draws[..., None, None].split([1, 2, 2, 3], dim=1)
        images = torch.where(mirror < 0.5, images.flip(3), images)
        for kind, strength in (first.split(1, dim=1), second.split(1, dim=1)):
            images = change(images, (kind * len(CHANGES)).floor(), strength)
        return torch.where(_cutout(square, images.shape[-1]), self.cutout_colour, images)


def change(pixels: Tensor, kinds: Tensor, strengths: Tensor) -> Tensor:
    """`kinds` are positions in CHANGES and `strengths` are in [0, 1), both [image, 1, 1, 1]."""
    levels = (pixels * 255).round()
    kept, grey = 0.05 + 0.9 * strengths, luminance(pixels)
    step = 2 ** (4 - (4 * strengths).floor())
    changed = {
        "autocontrast": _stretched(pixels),
        "equalize": _equalized(levels.long()) / 255,
        "posterize": (levels // step) * step / 255,
        "solarize": torch.where(levels < 256 * strengths, pixels, 1 - pixels),
        "brightness": pixels * kept,
        "colour": torch.lerp(grey, pixels, kept),
        "contrast": torch.lerp(grey.mean((2, 3), keepdim=True), pixels, kept),
        "sharpness": torch.lerp(_smoothed(pixels), pixels, kept),
    }
    result = _moved(pixels, kinds, 2 * strengths - 1)
    for name, candidate in changed.items():
        result = torch.where(kinds == CHANGES.index(name), candidate, result)
    return result


def _stretched(pixels: Tensor) -> Tensor:
    low, high = pixels.amin((2, 3), keepdim=True), pixels.amax((2, 3), keepdim=True)
    return torch.where(high > low, (pixels - low) / (high - low), pixels)


def _equalized(levels: Tensor) -> Tensor:
    """Each channel by its own histogram, with Pillow's rounding."""
    flat = levels.flatten(2)
    counts = flat.new_zeros(*flat.shape[:2], 256).scatter_add_(2, flat, torch.ones_like(flat))
    per_level = (flat.shape[2] - counts.gather(2, flat.amax(2, keepdim=True))) // 255
    table = (counts.cumsum(2) - counts + per_level // 2) // per_level.clamp(min=1)
    return torch.where(per_level > 0, table.clamp(max=255).gather(2, flat), flat).view_as(levels)


def _smoothed(pixels: Tensor) -> Tensor:
    """A pixel weighs 5 and its neighbours 1 each. The border stays."""
    inner = pixels[..., 1:-1, 1:-1]
    return pixels + F.pad(9 / 13 * (F.avg_pool2d(pixels, 3, 1) - inner), (1, 1, 1, 1))


def _moved(pixels: Tensor, kinds: Tensor, amounts: Tensor) -> Tensor:
    """To the nearest pixel, with black from outside. A shear is about the top left corner."""
    turn, shear_x, shear_y, shift_x, shift_y = (
        torch.where(kinds == kind, amounts, 0)[:, 0]
        for kind in range(len(COLOUR_CHANGES), len(CHANGES))
    )
    side, angle = pixels.shape[-1], turn * math.radians(_DEGREES)
    x = (2 * torch.arange(side, device=pixels.device) + 1) / side - 1
    y = x[:, None]
    source_x = angle.cos() * x - angle.sin() * y + _SHEAR * shear_x * (y + 1) + 2 * _SHIFT * shift_x
    source_y = angle.sin() * x + angle.cos() * y + _SHEAR * shear_y * (x + 1) + 2 * _SHIFT * shift_y
    grid = torch.stack([source_x, source_y], dim=3)
    return F.grid_sample(pixels, grid, "nearest", align_corners=False)


def _cutout(draws: Tensor, side: int) -> Tensor:
    length, centre_x, centre_y = (draws * side).split(1, dim=1)
    length, places = length * _CUTOUT_SIDE, torch.arange(side, device=draws.device)
    left, top = ((centre - length / 2).clamp(min=0).floor() for centre in (centre_x, centre_y))
    rows = places[:, None]
    return (left <= places) & (places <= left + length) & (top <= rows) & (rows <= top + length)
