"""Distances between groups of points, averaged over all pairs of groups.

`membership[group, point]` is 1 or 0. Groups can thus overlap, or change from step to step, while
every shape stays the same.
"""

import torch
from torch import Tensor


def moment_distance(points: Tensor, membership: Tensor) -> Tensor:
    """CORAL's: the mean squared difference of the means, plus that of the covariances."""
    if len(membership) < 2:
        return points.new_zeros(())
    counts = membership.sum(1, keepdim=True).clamp(min=2)
    means = membership @ points / counts
    centred = (points - means[:, None]) * membership[..., None]
    covariances = centred.mT @ centred / (counts[..., None] - 1)
    return _mean_squared_difference(means) + _mean_squared_difference(covariances)


def _mean_squared_difference(values: Tensor) -> Tensor:
    """Over pairs, it is twice the sample variance. torch's `var` is slow along the first axis."""
    deviations = values - values.detach().mean(0)
    return 2 * deviations.square().mean() * len(values) / (len(values) - 1)


def kernel_distance(points: Tensor, membership: Tensor, kernels: int = 7) -> Tensor:
    """The squared maximum mean discrepancy, for a sum of exp(-s d²) over s = 1000, 100, ..."""
    if len(membership) < 2:
        return points.new_zeros(())
    # Centred, and with lengths from the same products, or the sharpest kernel amplifies rounding.
    centred = points - points.detach().mean(0)
    products = centred @ centred.T
    lengths = products.diagonal()
    squared_distances = (lengths[:, None] + lengths - 2 * products).clamp(min=0)
    scales = torch.logspace(4 - kernels, 3, kernels, device=points.device)
    kernel = (-scales[:, None, None] * squared_distances).exp().sum(0)
    weights = membership / membership.sum(1, keepdim=True).clamp(min=1)
    similarities, groups = weights @ kernel @ weights.T, len(membership)
    return 2 * (similarities.diagonal().sum() - similarities.sum() / groups) / (groups - 1)
