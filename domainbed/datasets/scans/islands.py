"""Connected pieces of a mask, and the removal of stray ones."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage


def largest_piece(mask: np.ndarray) -> np.ndarray:
    """Voxels that touch only at a corner are joined."""
    pieces, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    if count < 2:
        return mask
    return pieces == np.bincount(pieces[mask]).argmax()


def remove_islands(classes: np.ndarray, organs: Iterable[int]) -> np.ndarray:
    """A copy in which each of those classes keeps its largest piece, and the rest is background."""
    cleaned, boxes = classes.copy(), dict(enumerate(ndimage.find_objects(classes), start=1))
    for organ in organs:
        if box := boxes.get(organ):
            mask = classes[box] == organ
            cleaned[box][mask & ~largest_piece(mask)] = 0
    return cleaned
