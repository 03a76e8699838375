"""Segmenting a scan with one model or several, and saying how sure they are."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.datasets.scans.geometry import resample
from domainbed.datasets.scans.islands import classes_on_own_grid, remove_islands
from domainbed.datasets.scans.pictures import with_channels
from domainbed.evaluation.scan_metrics import bounding_box, dice
from domainbed.models.segmenter import Segmenter

_PATCHES_IN_A_LARGE_SCAN = 4
_MARGIN = 8  # voxels around the organs


class Opinions(NamedTuple):
    probabilities: np.ndarray  # from which the mask is made
    grid: sitk.Image
    classes: list[np.ndarray]  # two or more, on that grid


class Segmentation(NamedTuple):
    classes: np.ndarray  # on the scan's own grid: 0, and then 1, 2, ... for the organs
    confidence: list[float]  # for each organ


class Ensemble:
    """Averages its members' probabilities. Each member keeps its own preprocessing."""

    def __init__(self, members: Sequence[Segmenter], mirror: bool = False) -> None:
        self.members, first = members, members[0]
        self.organs, self.num_channels, self.hparams = (
            first.organs,
            first.num_channels,
            first.hparams,
        )
        for member in members:
            if (set(member.organs), member.num_channels) != (set(self.organs), self.num_channels):
                raise UserError(
                    "the models of an ensemble need the same organs and channels; one has "
                    f"{list(self.organs)}, and another {list(member.organs)}"
                )
        self.training_ranges = [one.training_range for one in members if one.training_range]
        self.mirrors = mirror and all(member.can_mirror for member in members)
        self._one_piece = [
            index
            for index, name in enumerate(self.organs, start=1)
            if all(name in (member.hparams["one_piece_organs"] or []) for member in members)
        ]

    def segment_case(self, image: sitk.Image, path: Path) -> Segmentation:
        try:
            return self.segment(image)
        except UserError as error:
            raise UserError(f"cannot segment {path}: {error}") from None

    def segment(self, image: sitk.Image) -> Segmentation:
        """An organ's confidence is the mean Dice between every two opinions of it."""
        image = with_channels(image, self.num_channels)
        is_alone = len(self.members) == 1 and not self.mirrors
        mean, grid, opinions = self._ask_twice(image) if is_alone else self._ask_all(image)
        confidence = [
            fmean(dice(one == k, other == k) or 0 for one, other in combinations(opinions, 2))
            for k in range(1, len(mean))
        ]
        classes = classes_on_own_grid(mean, self._one_piece, grid, image)
        return Segmentation(classes, confidence)

    def _ask_all(self, image: sitk.Image) -> Opinions:
        views = self._views(image)
        mean, grid = next(views)
        opinions = [self._opinion(mean)]
        for probabilities, own_grid in views:
            aligned = _on_grid(probabilities, own_grid, grid)
            opinions.append(self._opinion(aligned))
            mean += (aligned - mean) / len(opinions)
        return Opinions(mean, grid, opinions)

    def _views(self, image: sitk.Image) -> Iterator[tuple[np.ndarray, sitk.Image]]:
        """Two or more sets of probabilities, each with its grid."""
        for member in self.members:
            voxels, grid = member.preprocess(image)
            yield self._probabilities(member, voxels), grid
            if self.mirrors:
                yield self._mirrored_probabilities(member, voxels), grid

    def _ask_twice(self, image: sitk.Image) -> Opinions:
        """A lone model's second opinion only measures its confidence."""
        (member,) = self.members
        voxels, grid = member.preprocess(image)
        probabilities = self._probabilities(member, voxels)
        first = self._opinion(probabilities)
        box = _worth_a_second_look(first, member.hparams["patch_size"][::-1])
        if member.can_mirror:
            again = self._mirrored_probabilities(member, voxels[:, *box])
        else:
            again = self._probabilities(member, _brightened(voxels)[:, *box])
        second = np.zeros_like(first)
        second[box] = self._opinion(again)
        return Opinions(probabilities, grid, [first, second])

    def _mirrored_probabilities(self, member: Segmenter, voxels: np.ndarray) -> np.ndarray:
        return self._probabilities(member, voxels[..., ::-1].copy())[..., ::-1]

    def _probabilities(self, member: Segmenter, voxels: np.ndarray) -> np.ndarray:
        """With the classes in the first member's order."""
        order = [0, *(list(member.organs).index(name) + 1 for name in self.organs)]
        return member.probabilities(voxels).cpu()[order].float().numpy()

    def _opinion(self, probabilities: np.ndarray) -> np.ndarray:
        classes = probabilities.argmax(0).astype(np.uint8)
        return remove_islands(classes, self._one_piece, probabilities.max(0))


def make_ensemble(models: Sequence[object], mirror: bool) -> Ensemble:
    members = [model for model in models if isinstance(model, Segmenter)]
    if not members or len(members) < len(models):
        raise UserError("several runs make an ensemble only if all of them segment scans")
    ensemble = Ensemble(members, mirror)
    if mirror and not ensemble.mirrors:
        print("Not mirroring: this model's organs have sides, or it is too old to tell")
    return ensemble


def _worth_a_second_look(classes: np.ndarray, patch: Sequence[int]) -> tuple[slice, ...]:
    """All of a small scan. Of a large one, a box around the organs that is at least a patch."""
    if classes.size <= _PATCHES_IN_A_LARGE_SCAN * math.prod(patch):
        return (slice(None),) * 3
    organs = bounding_box(classes > 0) if classes.any() else (slice(0, 1),) * 3
    box = []
    for own, least, side in zip(organs, patch, classes.shape, strict=True):
        length = min(max(own.stop - own.start + 2 * _MARGIN, least), side)
        start = min(max((own.start + own.stop - length) // 2, 0), side - length)
        box.append(slice(start, start + length))
    return tuple(box)


def _on_grid(probabilities: np.ndarray, own_grid: sitk.Image, grid: sitk.Image) -> np.ndarray:
    if own_grid.GetSize() == grid.GetSize():  # both cover the scan's field of view
        return probabilities
    volumes = [sitk.GetImageFromArray(probability) for probability in probabilities]
    for volume in volumes:
        volume.CopyInformation(own_grid)
    return np.stack([sitk.GetArrayFromImage(resample(volume, grid)) for volume in volumes])


def _brightened(voxels: np.ndarray) -> np.ndarray:
    """By a gamma of one half, within the same range."""
    darkest, span = float(voxels.min()), float(np.ptp(voxels)) or 1
    shares = (voxels.astype(np.float32) - darkest) / span
    return (darkest + span * np.sqrt(shares)).astype(voxels.dtype)
