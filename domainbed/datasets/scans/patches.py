"""Cutting training patches out of cached volumes."""

from collections.abc import Sequence

import numpy as np

from domainbed.core.distributed import world
from domainbed.datasets.scans.cases import PreparedCase


class PatchSampler:
    """Draws a domain, then one of its cases, then a place in it."""

    def __init__(
        self,
        domains: Sequence[Sequence[PreparedCase]],
        patch: Sequence[int],
        with_margin: Sequence[int],
        foreground_fraction: float | None,
    ) -> None:
        """With no `foreground_fraction`, no mask is read."""
        self._domains, self._foreground_fraction = domains, foreground_fraction
        self._patch, self._with_margin = np.array(patch), np.array(with_margin)

    def draw(self, count: int, random: np.random.Generator) -> list[np.ndarray]:
        """This rank's images, and their classes if labelled, as [patch, channel, z, y, x]."""
        patches = [self._draw_one(own) for own in world().share(random.spawn(count))]
        return [np.stack(arrays) for arrays in zip(*patches, strict=True)]

    def _draw_one(self, random: np.random.Generator) -> list[np.ndarray]:
        cases = self._domains[int(random.integers(len(self._domains)))]
        case = cases[int(random.integers(len(cases)))]
        volumes = [case.array("image")]
        slack = volumes[0].shape[1:] - self._patch  # negative where the scan is the smaller
        first, last = np.minimum(slack, 0), np.maximum(slack, 0)
        corner = random.integers(first, last, endpoint=True)
        if self._foreground_fraction is not None:
            volumes.append(case.array("classes")[None])
            landmarks = case.array("landmarks")
            if random.random() < self._foreground_fraction and len(landmarks):
                corner = (random.choice(landmarks) - self._patch // 2).clip(first, last)
        corner -= (self._with_margin - self._patch) // 2
        return [_crop(volume, corner, self._with_margin) for volume in volumes]


def _crop(volume: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Zero outside the volume."""
    start, stop = np.maximum(corner, 0), np.minimum(corner + size, volume.shape[1:])
    patch = np.zeros((len(volume), *size), volume.dtype)
    patch[:, *map(slice, start - corner, stop - corner)] = volume[:, *map(slice, start, stop)]
    return patch
