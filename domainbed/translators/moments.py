"""Scans have no fixed range, so their translators keep each channel's mean and deviation."""

import torch
from torch import Tensor

_TINY = 1e-6


def within_a_channel(images: Tensor) -> tuple[int, ...]:
    return tuple(range(2, images.dim()))


def with_moments_of(images: Tensor, changed: Tensor) -> Tensor:
    voxels = within_a_channel(images)
    deviation, mean = torch.std_mean(images, voxels, keepdim=True)
    own_deviation, own_mean = torch.std_mean(changed, voxels, keepdim=True)
    return mean + (changed - own_mean) * deviation / (own_deviation + _TINY)


def blend(images: Tensor, changed: Tensor, shares: Tensor) -> Tensor:
    """Each image goes its own share of the way to its changed form."""
    shares = shares.view(-1, *[1] * (images.dim() - 1))
    return with_moments_of(images, images.lerp(with_moments_of(images, changed), shares))


def to_unit_range(images: Tensor) -> Tensor:
    voxels = within_a_channel(images)
    darkest = images.amin(voxels, keepdim=True)
    return (images - darkest) / (images.amax(voxels, keepdim=True) - darkest + _TINY)
