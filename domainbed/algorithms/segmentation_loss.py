"""Dice and cross-entropy, for masks that may leave some organs or voxels open."""

import math

import torch
from torch import Tensor

from domainbed.datasets.scans.patches import UNSURE

_VOXELS = (2, 3, 4)


def possible_classes(classes: Tensor, known: Tensor) -> Tensor:
    """[patch, class, z, y, x]: true for each class that a voxel may have.

    `classes` is [patch, z, y, x], and `known` is [patch, organ]. Where an organ was not contoured,
    any background voxel may belong to it.
    """
    classes = classes[:, None]
    organs = torch.arange(1, known.shape[1] + 1, device=classes.device)[:, None, None, None]
    is_background = classes == 0
    may_be_organ = (classes == organs) | (is_background & ~known[..., None, None, None])
    return torch.cat([is_background, may_be_organ], dim=1) | (classes == UNSURE)


def segmentation_loss(logits: Tensor, labels: Tensor, cross_entropy_weight: float) -> Tensor:
    """One minus the soft Dice of each patch and organ, averaged; plus weighted cross-entropy.

    `labels` holds a class for each voxel, or is the result of `possible_classes`.
    """
    possible = labels
    if labels.dim() < logits.dim():
        all_known = logits.new_ones(len(logits), logits.shape[1] - 1, dtype=torch.bool)
        possible = possible_classes(labels, all_known)
    log_probabilities = logits.log_softmax(1)
    cross_entropy = -log_probabilities.masked_fill(~possible, -math.inf).logsumexp(1).mean()
    return _dice_loss(log_probabilities.exp(), possible) + cross_entropy_weight * cross_entropy


def _dice_loss(probabilities: Tensor, possible: Tensor) -> Tensor:
    is_certain = possible.sum(1, keepdim=True) == 1
    truth, is_open = possible[:, 1:] & is_certain, possible[:, 1:] & ~is_certain
    predicted = probabilities[:, 1:] * ~is_open
    dice = 2 * (predicted * truth).sum(_VOXELS) / ((predicted + truth).sum(_VOXELS) + 1e-6)
    counts = truth.any(_VOXELS) | ~is_open.any(_VOXELS)
    return (((1 - dice) * counts).sum(1) / counts.sum(1).clamp(min=1)).mean()
