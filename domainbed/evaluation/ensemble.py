"""Segmenting a scan with one model or several, and saying how sure they are."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.datasets.scans.geometry import likeliest_class, resample
from domainbed.datasets.scans.islands import remove_islands
from domainbed.models.segmenter import Segmenter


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
        ranges = (getattr(member, "training_range", None) for member in members)
        self.training_ranges = list(filter(None, ranges))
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
        mean, grid = self._probabilities(self.members[0], image)
        for member in self.members[1:]:
            probabilities, own_grid = self._probabilities(member, image)
            for total, probability in zip(mean, probabilities, strict=True):
                total += _on_grid(probability, own_grid, grid)
        mean /= len(self.members)
        classes = remove_islands(likeliest_class(mean, grid, image), self._one_piece)
        coarse = remove_islands(mean.argmax(0).astype(np.uint8), self._one_piece)
        confidence = [expected_dice(coarse == k, mean[k]) for k in range(1, len(mean))]
        return Segmentation(classes, confidence)

    def _probabilities(self, member: Segmenter, image: sitk.Image) -> tuple[np.ndarray, sitk.Image]:
        """With the classes in the first member's order."""
        voxels, grid = member.preprocess(image)
        order = [0, *(list(member.organs).index(name) + 1 for name in self.organs)]
        return member.probabilities(voxels, self.mirrors).cpu()[order].float().numpy(), grid


def make_ensemble(models: Sequence[object], mirror: bool) -> Ensemble:
    members = [model for model in models if isinstance(model, Segmenter)]
    if not members or len(members) < len(models):
        raise UserError("several runs make an ensemble only if all of them segment scans")
    ensemble = Ensemble(members, mirror)
    if mirror and not ensemble.mirrors:
        print("Not mirroring: this model's organs have sides, or it is too old to tell")
    return ensemble


def _on_grid(probability: np.ndarray, own_grid: sitk.Image, grid: sitk.Image) -> np.ndarray:
    volume = sitk.GetImageFromArray(probability)
    volume.CopyInformation(own_grid)
    return sitk.GetArrayFromImage(resample(volume, grid))


def expected_dice(mask: np.ndarray, probability: np.ndarray) -> float:
    """The Dice that the mask would have if the probabilities were right. 0 for an empty mask."""
    if not mask.any():
        return 0.0
    return float(2 * probability[mask].sum() / (np.count_nonzero(mask) + probability.sum()))
