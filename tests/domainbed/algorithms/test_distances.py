from itertools import combinations

import pytest
import torch

from domainbed.algorithms.distances import moment_distance


@pytest.mark.parametrize("width", [4, 40])
def test_the_moment_distance_follows_its_definition_for_narrow_and_wide_features(width):
    points = (5 + torch.randn(12, width, dtype=torch.double)).requires_grad_()
    groups = [slice(0, 5), slice(3, 9), slice(9, 12)]  # they may overlap
    membership = torch.zeros(3, 12, dtype=torch.double)
    for row, group in zip(membership, groups, strict=True):
        row[group] = 1
    by_pair = [
        (x.mean(0) - y.mean(0)).square().mean() + (x.T.cov() - y.T.cov()).square().mean()
        for x, y in combinations([points[group] for group in groups], 2)
    ]
    distances = moment_distance(points, membership), sum(by_pair) / 3
    torch.testing.assert_close(*distances)
    torch.testing.assert_close(*(torch.autograd.grad(own, points) for own in distances))
