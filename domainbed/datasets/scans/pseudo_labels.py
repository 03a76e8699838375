"""A model's own predictions as labels, without the parts of which it is unsure."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from domainbed.datasets.scans.patches import UNSURE, Patchable, find_landmarks

_RIM = 2  # voxels around the organs. Beyond it, the background counts as sure


@dataclass(frozen=True)
class PseudoLabelledCase:
    unlabelled: Patchable
    labels: dict[str, np.ndarray]
    known: np.ndarray
    confidence: float

    def array(self, name: str) -> np.ndarray:
        return self.unlabelled.array(name) if name == "image" else self.labels[name]


def pseudo_label(
    case: Patchable, probabilities: np.ndarray, classes: np.ndarray, threshold: float
) -> PseudoLabelledCase:
    """`classes` is the cleaned prediction, so that a removed island is taught as background.

    The confidence is the organs' mean Dice between it and the probabilities. An organ that was not
    found at all scores 0, and is unknown rather than absent.
    """
    masks = (classes == index for index in range(1, len(probabilities)))
    agreements = np.array(list(map(_soft_dice, probabilities[1:], masks)))
    labels = classes.astype(np.int16)
    near_organs = ndimage.binary_dilation(classes > 0, iterations=_RIM)
    labels[near_organs & (probabilities.max(0) < threshold)] = UNSURE
    arrays = {"classes": labels, "landmarks": find_landmarks(classes)}
    return PseudoLabelledCase(case, arrays, agreements > 0, float(agreements.mean()))


def _soft_dice(probability: np.ndarray, mask: np.ndarray) -> float:
    overlap = probability[mask].sum(dtype=float)
    return 2 * overlap / (probability.sum(dtype=float) + mask.sum() + 1e-6)
