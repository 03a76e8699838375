"""The rows of cases.csv, one for each case and organ, and their summary."""

import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.geometry import as_3d
from domainbed.evaluation.scan_metrics import METRICS, Row, score_organ, summarise
from domainbed.hyperparameters import Hparams


def volume_ml(mask: np.ndarray, image: sitk.Image) -> float | None:
    """None for a 2-D image."""
    if as_3d(image).GetDepth() == 1:
        return None
    return round(np.count_nonzero(mask) * math.prod(image.GetSpacing()) / 1000, 4)


def score_case(case: Case, image: sitk.Image, predicted: np.ndarray, hparams: Hparams) -> list[Row]:
    """`predicted` holds classes on the scan's own grid. An unknown organ gets no scores."""
    truth = case.read_classes(image, hparams["organs"], hparams["organ_aliases"])
    predicted, spacing = predicted.reshape(truth.shape), as_3d(image).GetSpacing()[::-1]
    names = {"domain": case.site.name, "case": case.name, "group": case.group or case.name}
    rows = []
    known = case.known(hparams)
    for index, organ in enumerate(hparams["organs"]):
        found, true = predicted == index + 1, truth == index + 1
        if known[index]:
            scores = score_organ(found, true, spacing, hparams["surface_tolerance_mm"])
        else:
            scores = {"status": "unknown", **dict.fromkeys(METRICS)}
        volumes = {
            "predicted_ml": volume_ml(found, image),
            "true_ml": volume_ml(true, image) if known[index] else None,
        }
        rows.append(names | {"organ": organ} | scores | volumes)
    return rows


def summarise_cases(rows: Sequence[Row]) -> Row:
    """For one domain."""
    organs = dict.fromkeys(row["organ"] for row in rows)
    return summarise(rows) | {
        "cases": len(rows) // len(organs),
        "organs": {
            organ: summarise([row for row in rows if row["organ"] == organ]) for organ in organs
        },
        # Earlier versions counted edge voxels, and the two must not meet in one table.
        "surface_dice_by": "area",
    }


def describe_scores(title: str, summary: Row) -> list[str]:
    """A line for the domain, and one for each organ."""
    parts = {title: summary} | {f"  {name}": own for name, own in summary["organs"].items()}
    return [
        f"{name}: Dice {score['dice']:.3f}, HD95 {score['hd95_mm']:.1f} mm, "
        f"surface Dice {score['surface_dice']:.3f}, missed {score['missed']}"
        for name, score in parts.items()
        if score["dice"] is not None
    ]
