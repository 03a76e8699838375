"""Trying a translator on some images before a run depends on it."""

import torch
from torch import Tensor

from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash
from domainbed.translators.base import Translator
from domainbed.translators.randomness import FixedRandomness

_BATCHES = 4
_MOST_BATCHES = 32  # a function that acts on half of its calls must pass
_VISIBLE_CHANGE = 0.5 / 255
_OVERSHOOT = 1  # added noise may leave [0, 1]; values of 0 to 255 are a mistake


@torch.no_grad()
def try_translator(translator: Translator, images: Tensor, holds_pixels: bool = True) -> Tensor:
    """[batch, *images.shape]: a few translations of each image, unless they are of no use."""
    batches: list[Tensor] = []
    has_changed = False
    while len(batches) < (_BATCHES if has_changed else _MOST_BATCHES):
        random = FixedRandomness(seed_hash("trial", len(batches)))
        translated = translator(images, translator.draw(len(images), random).to(images.device))
        _check(translated, images, holds_pixels)
        has_changed |= bool((translated - images).abs().max() > _VISIBLE_CHANGE)
        batches.append(translated)
    if not has_changed:
        raise UserError(
            f"the translator changed no image in {_MOST_BATCHES} batches, so it can teach nothing"
        )
    return torch.stack(batches[-_BATCHES:])


def _check(translated: Tensor, images: Tensor, holds_pixels: bool) -> None:
    if translated.shape != images.shape:
        raise UserError(f"the translator must keep the shape {tuple(images.shape)} of its input")
    if not translated.isfinite().all():
        raise UserError("the translator returns NaN or infinite values")
    lowest, highest = map(float, translated.aminmax())
    if holds_pixels and not -_OVERSHOOT <= lowest <= highest <= 1 + _OVERSHOOT:
        raise UserError(
            f"the translator returns values from {lowest:.3g} to {highest:.3g}, not in [0, 1]"
        )
