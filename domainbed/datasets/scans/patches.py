"""Cutting training patches out of cached volumes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from domainbed.core.distributed import world

UNSURE = -1  # in place of a class, for a voxel that may be anything
_LANDMARKS_PER_ORGAN = 256


class Patchable(Protocol):
    @property
    def known(self) -> np.ndarray:
        """For each organ, whether it was contoured."""

    def array(self, name: str) -> np.ndarray:
        """`image`; for a labelled case also `classes` and `landmarks`."""


def find_landmarks(classes: np.ndarray) -> np.ndarray:
    """Voxels on which to centre patches: as many for a small organ as for a large one."""
    random = np.random.default_rng(0)
    landmarks = [
        random.choice(np.argwhere(classes == index), _LANDMARKS_PER_ORGAN)
        for index in np.unique(classes[classes > 0])
    ]
    return np.reshape(landmarks, (-1, 3))


class PatchSampler:
    """Draws a domain, then one of its cases, then a place in it."""

    def __init__(
        self, patch: Sequence[int], with_margin: Sequence[int], foreground_fraction: float
    ) -> None:
        self._patch, self._with_margin = np.array(patch), np.array(with_margin)
        self._foreground_fraction = foreground_fraction

    def draw(
        self,
        domains: Sequence[Sequence[Patchable]],
        count: int,
        random: np.random.Generator,
        labelled: bool,
    ) -> list[np.ndarray]:
        """This rank's images, as [patch, channel, z, y, x]; if labelled, `classes` and `known` too.

        Otherwise no mask is read.
        """
        patches = []
        for own in world().share(random.spawn(count)):
            cases = domains[int(own.integers(len(domains)))]
            patches.append(self._cut(cases[int(own.integers(len(cases)))], own, labelled))
        return [np.stack(arrays) for arrays in zip(*patches, strict=True)]

    def _cut(
        self, case: Patchable, random: np.random.Generator, labelled: bool
    ) -> list[np.ndarray]:
        image = case.array("image")
        slack = image.shape[1:] - self._patch  # negative where the scan is smaller than the patch
        first, last = np.minimum(slack, 0), np.maximum(slack, 0)
        corner = random.integers(first, last, endpoint=True)
        if not labelled:
            return [self._crop(image, corner)]
        landmarks = case.array("landmarks")
        if random.random() < self._foreground_fraction and len(landmarks):
            corner = (random.choice(landmarks) - self._patch // 2).clip(first, last)
        classes = self._crop(case.array("classes")[None], corner)
        return [self._crop(image, corner), classes, case.known]

    def _crop(self, volume: np.ndarray, corner: np.ndarray) -> np.ndarray:
        """The patch at that corner, with its margin. Zero outside the volume."""
        size = self._with_margin
        corner = corner - (size - self._patch) // 2
        start, stop = np.maximum(corner, 0), np.minimum(corner + size, volume.shape[1:])
        patch = np.zeros((len(volume), *size), volume.dtype)
        patch[:, *map(slice, start - corner, stop - corner)] = volume[:, *map(slice, start, stop)]
        return patch
