"""Scores of one organ in one case, and their means."""

import math
import warnings
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

METRICS = ("dice", "hd95_mm", "surface_dice")
Row = dict[str, Any]


def dice(predicted: np.ndarray, truth: np.ndarray) -> float | None:
    """None for an organ that is rightly absent: there is nothing to score."""
    total = np.count_nonzero(predicted) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(predicted & truth) / total if total else None


def score_organ(
    predicted: np.ndarray, truth: np.ndarray, spacing: Sequence[float], tolerance_mm: float
) -> Row:
    """`spacing` is in the arrays' axis order.

    A missed or invented organ has no surface distance. Leaving it out would reward missing more,
    so it gets the worst one possible: the scan's diagonal.
    """
    if not (predicted.any() or truth.any()):
        return {"status": "absent", **dict.fromkeys(METRICS)}
    kept = [axis for axis, side in enumerate(truth.shape) if side > 1]  # a slice has no top face
    spacing = [float(spacing[axis]) for axis in kept]
    predicted, truth = predicted.squeeze(), truth.squeeze()
    if not (predicted.any() and truth.any()):
        diagonal = math.hypot(*np.multiply(truth.shape, spacing))
        status = "missed" if truth.any() else "invented"
        return {"status": status, "dice": 0.0, "hd95_mm": diagonal, "surface_dice": 0.0}

    from monai.metrics.hausdorff_distance import compute_hausdorff_distance
    from monai.metrics.surface_dice import compute_surface_dice

    box = bounding_box(predicted | truth)
    first, second = (
        torch.from_numpy(np.pad(mask[box], 1))[None, None] for mask in (predicted, truth)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # MONAI warns about its own calls
        distance = compute_hausdorff_distance(first, second, True, percentile=95, spacing=spacing)
        # By area, as Nikolov et al. define it. Without subvoxels, MONAI counts edge voxels.
        overlap = compute_surface_dice(
            first, second, [tolerance_mm], True, spacing=spacing, use_subvoxels=True
        )
    return {
        "status": "found",
        "dice": dice(predicted, truth),
        "hd95_mm": distance.item(),
        "surface_dice": overlap.item(),
    }


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    axes = set(range(mask.ndim))
    filled = [np.flatnonzero(mask.any(tuple(axes - {axis}))) for axis in sorted(axes)]
    return tuple(slice(indices[0], indices[-1] + 1) for indices in filled)


def mean_over_organs(rows: Sequence[Row], metric: str) -> float | None:
    """The mean over cases for each organ, then over the organs."""
    by_organ: dict[str, list[float]] = {}
    for row in rows:
        if row[metric] is not None:
            by_organ.setdefault(row["organ"], []).append(row[metric])
    return fmean(map(fmean, by_organ.values())) if by_organ else None


def summarise(rows: Sequence[Row]) -> Row:
    counts = {name: sum(row["status"] == name for row in rows) for name in ("missed", "invented")}
    return {metric: mean_over_organs(rows, metric) for metric in METRICS} | counts
