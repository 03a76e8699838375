"""Connected pieces of a mask, and the removal of stray ones."""

from collections.abc import Iterable, Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from domainbed.datasets.scans.geometry import likeliest_class

_LEAST_DOUBT = 1e-3


def main_piece(mask: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The largest piece, or the heaviest. Voxels that touch only at a corner are joined."""
    pieces, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    if count < 2:
        return mask
    totals = np.bincount(pieces[mask], None if weights is None else weights[mask])
    return pieces == totals.argmax()


def remove_islands(
    classes: np.ndarray, organs: Iterable[int], probability: np.ndarray | None = None
) -> np.ndarray:
    """A copy in which each of those classes keeps one piece, and the rest is background.

    `probability` is that of each voxel's class. Sure voxels count for more, since a doubtful patch
    of unfamiliar tissue can be larger than a small organ.
    """
    cleaned, boxes = classes.copy(), dict(enumerate(ndimage.find_objects(classes), start=1))
    for organ in organs:
        if box := boxes.get(organ):
            mask = classes[box] == organ
            evidence = None if probability is None else _evidence(probability[box])
            cleaned[box][mask & ~main_piece(mask, evidence)] = 0
    return cleaned


def _evidence(probability: np.ndarray) -> np.ndarray:
    return -np.log((1 - probability.astype(np.float32)).clip(_LEAST_DOUBT))


def classes_on_own_grid(
    probabilities: np.ndarray, one_piece: Sequence[int], grid: sitk.Image, image: sitk.Image
) -> np.ndarray:
    """From probabilities on the model's grid to the scan's classes, without islands.

    Pieces are told apart before resampling, which can cut an organ in two where it is thin.
    """
    if one_piece:
        probabilities = _without_islands(probabilities, one_piece)
    return likeliest_class((own.astype(np.float32) for own in probabilities), grid, image)


def _without_islands(probabilities: np.ndarray, one_piece: Sequence[int]) -> np.ndarray:
    """A copy in which the background has what an organ had in its islands."""
    classes = probabilities.argmax(0).astype(np.uint8)
    is_island = remove_islands(classes, one_piece, probabilities.max(0)) != classes
    cleaned, islands = probabilities.copy(), np.nonzero(is_island)
    cleaned[0][islands] += cleaned[classes[islands], *islands]
    cleaned[classes[islands], *islands] = 0
    return cleaned
