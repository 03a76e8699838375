"""DomainBed's augmentation on whole batches, with separate draws for each image.

Every function is pure: its randomness comes in as uniform draws in [0, 1). It can therefore be
compiled and captured, and checked against torchvision's one-image operations.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

CROP_AREAS = (0.7, 1.0)
CROP_ASPECT = 4 / 3
CROP_TRIES = 10
JITTER = 0.3
GREY_CHANCE = 0.1
_DRAWS = {"crop": 2 * CROP_TRIES + 2, "flip": 1, "strengths": 4, "order": 4, "grey": 1}
DRAWS_PER_IMAGE = sum(_DRAWS.values())


def augment(pixels: Tensor, draws: Tensor, crops: bool = True, mirrors: bool = True) -> Tensor:
    """Random resized crop, flip, colour jitter and greyscale of square RGB images in [0, 1]."""
    crop, flip, strengths, order, grey = draws.split(list(_DRAWS.values()), dim=1)
    flipped = flip[:, 0] < (0.5 if mirrors else 0)
    if crops:
        pixels = resized_crop(pixels, crop_boxes(crop, pixels.shape[-1]), flipped)
    else:
        pixels = torch.where(flipped[:, None, None, None], pixels.flip(3), pixels)
    pixels = jitter_colours(pixels, (2 * strengths - 1) * JITTER, order.argsort(1))
    return torch.where(grey[..., None, None] < GREY_CHANCE, luminance(pixels), pixels)


def crop_boxes(draws: Tensor, side: int) -> Tensor:
    """Left, top, width and height: the first try that fits, or else the whole image."""
    area_draws, aspect_draws, position = draws.split([CROP_TRIES, CROP_TRIES, 2], dim=1)
    areas = CROP_AREAS[0] + area_draws * (CROP_AREAS[1] - CROP_AREAS[0])
    aspects = torch.exp((2 * aspect_draws - 1) * math.log(CROP_ASPECT))
    tries = (torch.stack([areas * aspects, areas / aspects], dim=2).sqrt() * side).round()
    tries = F.pad(tries, (0, 0, 0, 1), value=side)
    first_fit = (tries <= side).all(2).int().argmax(1)
    size = tries.gather(1, first_fit[:, None, None].expand(-1, 1, 2))[:, 0]
    corner = (position * (side - size + 1)).floor().minimum(side - size)
    return torch.cat([corner, size], dim=1)


def resized_crop(pixels: Tensor, boxes: Tensor, flip: Tensor) -> Tensor:
    side = pixels.shape[-1]
    corner, size = boxes[..., None].split(2, dim=1)
    centres = (torch.arange(side, device=pixels.device) + 0.5) / side
    # Stay half a pixel inside the box, so that nothing outside it is blended in.
    inside = (centres * size).clamp(min=0.5).minimum(size - 0.5)
    x, y = ((corner + inside) * (2 / side) - 1).unbind(1)
    x = torch.where(flip[:, None], x.flip(1), x)
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=3)
    return F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)


def jitter_colours(pixels: Tensor, changes: Tensor, turns: Tensor) -> Tensor:
    """Change brightness, contrast, saturation and hue, each on its turn (0 to 3) for that image."""
    changes, turns = changes[..., None, None], turns[..., None, None]
    # Every image meets the hue shift once, so the three blends run before it and again after it.
    hue_turn, blend_turns = turns[:, 3:], turns[:, :3]
    for turn in range(3):
        pixels = _blend(pixels, changes[:, :3] * ((blend_turns == turn) & (turn < hue_turn)))
    pixels = shift_hue(pixels, changes[:, 3:])
    for turn in range(1, 4):
        pixels = _blend(pixels, changes[:, :3] * ((blend_turns == turn) & (turn > hue_turn)))
    return pixels


def _blend(pixels: Tensor, changes: Tensor) -> Tensor:
    """Move away from black, the mean grey or each pixel's grey; at most one change is not 0."""
    brightness, contrast, saturation = changes.split(1, dim=1)
    grey = luminance(pixels)
    away_from = torch.addcmul(-contrast * grey.mean((2, 3), keepdim=True), -saturation, grey)
    return torch.addcmul(away_from, pixels, 1 + brightness + contrast + saturation).clamp_(0, 1)


def shift_hue(pixels: Tensor, revolutions: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    sixths_times_chroma = torch.where(
        value == red,
        green - blue,
        torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    sixths = sixths_times_chroma / chroma.clamp(min=1e-12) + 6 * revolutions
    phase = (sixths + torch.arange(5, 0, -2, device=pixels.device)[:, None, None]) % 6
    return value - chroma * phase.minimum(4 - phase).clamp(0, 1)


def luminance(pixels: Tensor) -> Tensor:
    red, green, blue = pixels.split(1, dim=1)
    return (0.2989 * red).add(green, alpha=0.587).add(blue, alpha=0.114)
