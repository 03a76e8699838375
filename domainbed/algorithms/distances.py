"""Distances between groups of points, averaged over all pairs of groups.

`membership[group, point]` is 1 or 0. Groups can thus overlap, or change from step to step, while
every shape stays the same.
"""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor

from domainbed.algorithms.batch import group_numbers, one_hot
from domainbed.algorithms.overrides import is_overridden


def moment_distance(points: Tensor, membership: Tensor) -> Tensor:
    """CORAL's: the mean squared difference of the means, plus that of the covariances."""
    if len(membership) < 2:
        return points.new_zeros(())
    counts = membership.sum(1, keepdim=True).clamp(min=2)
    means = membership @ points / counts
    if len(points) < points.shape[1]:
        return _mean_squared_difference(means) + _wide_covariance_distance(points, membership)
    centred = (points - means[:, None]) * membership[..., None]
    covariances = centred.mT @ centred / (counts[..., None] - 1)
    return _mean_squared_difference(means) + _mean_squared_difference(covariances)


def _wide_covariance_distance(points: Tensor, membership: Tensor) -> Tensor:
    """The same value from [point, point] matrices, which are far smaller than the covariances.

    A group's covariance is X'AX for a centring matrix A, and |X'AX|² is the trace of (AXX')².
    """
    counts = membership.sum(1).clamp(min=2)[:, None, None]
    same_group = membership[:, :, None] * membership[:, None]
    centring = (membership.diag_embed() - same_group / counts) / (counts - 1)
    centred = points - points.detach().mean(0)
    deviations = (centring - centring.mean(0)) @ (centred @ centred.T)
    return 2 * (deviations * deviations.mT).sum() / (points.shape[1] ** 2 * (len(membership) - 1))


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
    kernel = _sum_of_gaussians(squared_distances, _scales(kernels, points.device))
    weights = membership / membership.sum(1, keepdim=True).clamp(min=1)
    similarities, groups = weights @ kernel @ weights.T, len(membership)
    return 2 * (similarities.diagonal().sum() - similarities.sum() / groups) / (groups - 1)


def _scales(kernels: int, device: torch.device) -> Tensor:
    return torch.logspace(4 - kernels, 3, kernels, device=device)


def _sum_of_gaussians(squared_distances: Tensor, scales: Tensor) -> Tensor:
    return (-scales[:, None, None] * squared_distances).exp().sum(0)


def consecutive_groups(sizes: Sequence[int], device: torch.device) -> Tensor:
    """The membership of groups that follow one another."""
    return one_hot(group_numbers(sizes, device), len(sizes)).T


class Matching:
    """Measures how far groups lie apart, with DomainBed's methods to call or to override."""

    KERNELS = 7  # with none, moments are matched

    def distance(self, points: Tensor, membership: Tensor) -> Tensor:
        if any(is_overridden(type(self), name) for name in ("mmd", "gaussian_kernel", "my_cdist")):
            return self._pair_by_pair(points, membership)
        if self.KERNELS:
            return kernel_distance(points, membership, self.KERNELS)
        return moment_distance(points, membership)

    def _pair_by_pair(self, points: Tensor, membership: Tensor) -> Tensor:
        groups = [points[members > 0] for members in membership if members.sum() > 1]
        distances = [self.mmd(first, second) for first, second in combinations(groups, 2)]
        return torch.stack(distances).mean() if distances else points.new_zeros(())

    def mmd(self, x: Tensor, y: Tensor) -> Tensor:
        """The distance between two sets of points."""
        if self.KERNELS:
            within = self.gaussian_kernel(x, x).mean() + self.gaussian_kernel(y, y).mean()
            return within - 2 * self.gaussian_kernel(x, y).mean()
        return moment_distance(torch.cat([x, y]), consecutive_groups([len(x), len(y)], x.device))

    def gaussian_kernel(self, x: Tensor, y: Tensor, gamma: Sequence[float] | None = None) -> Tensor:
        usual = _scales(self.KERNELS or Matching.KERNELS, x.device)
        scales = usual if gamma is None else x.new_tensor(gamma)
        return _sum_of_gaussians(self.my_cdist(x, y), scales)

    def my_cdist(self, x1: Tensor, x2: Tensor) -> Tensor:
        """[i, j]: the squared distance from x1[i] to x2[j]."""
        return (x1[:, None] - x2).square().sum(2)
