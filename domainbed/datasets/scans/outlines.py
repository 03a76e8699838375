"""Between a mask and its outlines: closed polygons on slices, in the patient's millimetres."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import SimpleITK as sitk
from skimage.measure import find_contours

_SLICE_TOLERANCE = 0.25  # of the slice spacing; planning systems round their coordinates
# Just inside the voxels' edges, so that readers that round to the nearest voxel agree too.
_OUTLINE_LEVEL = 0.51


def _index_to_mm(grid: sitk.Image) -> np.ndarray:
    return np.reshape(grid.GetDirection(), (3, 3)) * grid.GetSpacing()


def fill_outlines(outlines: Iterable[np.ndarray], grid: sitk.Image) -> np.ndarray:
    """The voxels, as [z, y, x], whose centres lie inside. An outline within another is a hole."""
    to_index = np.linalg.inv(_index_to_mm(grid))
    by_slice = defaultdict(list)
    for points in outlines:
        indices = (points - grid.GetOrigin()) @ to_index.T
        z = round(indices[:, 2].mean())
        if np.abs(indices[:, 2] - z).max() > _SLICE_TOLERANCE:
            raise ValueError("its contours do not lie on the scan's slices")
        by_slice[z].append(indices[:, :2])
    mask = np.zeros(grid.GetSize()[::-1], bool)
    for z, polygons in by_slice.items():
        if 0 <= z < len(mask):
            mask[z] = _fill_slice(polygons, *mask.shape[1:])
    return mask


def _fill_slice(polygons: list[np.ndarray], height: int, width: int) -> np.ndarray:
    """A pixel is inside if an odd number of edges cross its row to the left of it.

    scikit-image tests each pixel against each edge, which takes a minute for a body's outline.
    """
    start = np.concatenate(polygons)
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    first, stop = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)).clip(0, height).astype(int)
    counts = stop - first
    edges = np.repeat(np.arange(len(start)), counts)
    rows = first[edges] + np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts, counts)
    (x, y), (dx, dy) = start[edges].T, (end - start)[edges].T
    columns = np.ceil(x + (rows - y) * dx / dy).clip(0, width).astype(int)
    crossings = np.zeros((height, width + 1), bool)
    np.logical_xor.at(crossings, (rows, columns), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :width]


def trace_outlines(mask: np.ndarray, grid: sitk.Image) -> Iterator[tuple[int, np.ndarray]]:
    """Each outline's slice and points. `fill_outlines` gives the same mask back."""
    for z in np.flatnonzero(mask.any(axis=(1, 2))).tolist():
        for path in find_contours(np.pad(mask[z], 1), _OUTLINE_LEVEL):
            y, x = (_corners(path[:-1]) - 1).T
            indices = np.column_stack([x, y, np.full_like(x, z)])
            yield z, indices @ _index_to_mm(grid).T + grid.GetOrigin()


def _corners(polygon: np.ndarray) -> np.ndarray:
    """Without the points along straight runs."""
    arriving = polygon - np.roll(polygon, 1, axis=0)
    return polygon[~np.isclose(arriving, np.roll(arriving, -1, axis=0)).all(axis=1)]
