"""What a model's training scans were like, so that a scan far from them can be pointed out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.splits import CaseSplits, flatten

_SPACING_FACTOR = 1.5
_CONTRAST_FACTOR = 2
_LEVEL_MARGIN = 0.2  # of the training scans' contrast


def training_range(splits: CaseSplits, adapts: bool) -> dict[str, Any]:
    """The lowest and highest of each measure, and a hash of each scan that the run saw."""
    cases = flatten(splits.training)
    spacings, levels = (np.array([c.survey[key] for c in cases]) for key in ("spacing", "levels"))
    measures = {"spacing": spacings, "levels": levels, "contrast": np.ptp(levels, axis=-1)}
    ranges = {
        name: [values.min(axis=0).tolist(), values.max(axis=0).tolist()]
        for name, values in measures.items()
    }
    return ranges | {
        "labelled_scans": _digests(cases + flatten(splits.validation)),
        "unlabelled_scans": _digests(flatten(splits.adaptation) if adapts else []),
    }


def _digests(cases: Sequence[Case]) -> list[str]:
    return sorted(case.survey["voxels_digest"] for case in cases)


def unusual_measures(measures: dict[str, Any], known: dict[str, Any]) -> list[str]:
    """Which of a scan's `spacing` and `intensity` lie far outside a training range."""
    finest, coarsest = np.array(known["spacing"])
    weakest, strongest = np.array(known["contrast"])
    lowest, highest = np.array(known["levels"])
    margin = _LEVEL_MARGIN * strongest[:, None]
    contrast = np.ptp(measures["levels"], axis=-1)
    unusual = []
    if _is_outside(measures["spacing"], finest / _SPACING_FACTOR, coarsest * _SPACING_FACTOR):
        unusual.append("spacing")
    is_shifted = _is_outside(measures["levels"], lowest - margin, highest + margin)
    if is_shifted or _is_outside(contrast, weakest / _CONTRAST_FACTOR, np.inf):
        unusual.append("intensity")
    return unusual


def _is_outside(values: Any, lowest: np.ndarray, highest: np.ndarray | float) -> bool:
    return bool(np.any(np.less(values, lowest) | np.greater(values, highest)))
