"""A classifier's scores, each with an interval from resampling whole groups."""

from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn import metrics

CALIBRATION_BINS = 15
CONFIDENCE = 0.95
RESAMPLES = 1000
TITLES = {
    "acc": "Accuracy",
    "balanced_acc": "Balanced accuracy",
    "auroc": "AUROC",
    "macro_f1": "Macro F1",
    "ece": "Calibration error",
}


def score_classes(
    labels: np.ndarray, probabilities: np.ndarray, units: np.ndarray, class_names: list[str]
) -> dict[str, Any]:
    """An entry of metrics.json. Averages are over the classes that have images.

    Images with one number in `units`, such as a patient's, are resampled together.
    """
    predicted, present = probabilities.argmax(1), np.unique(labels)
    recalls = metrics.recall_score(labels, predicted, labels=present, average=None)
    areas = [metrics.roc_auc_score(labels == k, probabilities[:, k]) for k in _ranked(labels)]
    resampled = WeightedScores(labels, probabilities)
    values = [
        metrics.accuracy_score(labels, predicted),
        recalls.mean(),
        np.mean(areas) if areas else np.nan,
        metrics.f1_score(labels, predicted, labels=present, average="macro", zero_division=0),
        resampled.calibration_error(np.ones(len(labels))),
        *recalls,
    ]

    def by_name(numbers: list[Any]) -> dict[str, Any]:
        by_class = dict(zip((class_names[k] for k in present), numbers[len(TITLES) :], strict=True))
        named = dict(zip(TITLES, numbers, strict=False))
        return named | {"recall": dict.fromkeys(class_names) | by_class}

    return by_name([None if np.isnan(value) else float(value) for value in values]) | {
        "images": len(labels),
        "groups": len(np.unique(units)),
        "intervals": by_name(_intervals(values, resampled, labels, units)),
    }


def _ranked(labels: np.ndarray) -> np.ndarray:
    """The classes that have a ROC curve, each against all the others."""
    present = np.unique(labels)
    return present if len(present) > 1 else present[:0]


def calibration_bins(probabilities: np.ndarray) -> np.ndarray:
    return np.ceil(probabilities.max(1) * CALIBRATION_BINS).astype(int).clip(1) - 1


class WeightedScores:
    """The same scores for images that count several times, or not at all.

    scikit-learn would sort each class again for every resample, and take minutes.
    """

    def __init__(self, labels: np.ndarray, probabilities: np.ndarray) -> None:
        self.labels, self.predicted = labels, probabilities.argmax(1)
        self.present, self.class_count = np.unique(labels), probabilities.shape[1]
        self.is_right = self.labels == self.predicted
        self.bins = calibration_bins(probabilities)
        self.overconfidence = probabilities.max(1) - self.is_right
        self.rankings = []
        for k in _ranked(labels):
            scores, positives = probabilities[:, k], np.flatnonzero(labels == k)
            negatives = np.flatnonzero(labels != k)
            negatives = negatives[scores[negatives].argsort()]
            below = scores[negatives].searchsorted(scores[positives], "left")
            not_above = scores[negatives].searchsorted(scores[positives], "right")
            self.rankings.append((positives, negatives, below, not_above))

    def __call__(self, weights: np.ndarray) -> list[float]:
        """In the order of TITLES, and then the recalls. What is not defined is NaN."""
        true, predicted, right = (
            np.bincount(classes, counts, self.class_count)[self.present]
            for classes, counts in [
                (self.labels, weights),
                (self.predicted, weights),
                (self.labels, weights * self.is_right),
            ]
        )
        drawn = true > 0
        recalls = np.divide(right, true, out=np.full(len(true), np.nan), where=drawn)
        return [
            right.sum() / true.sum(),
            recalls[drawn].mean(),
            self._auroc(weights),
            (2 * right[drawn] / (true + predicted)[drawn]).mean(),
            self.calibration_error(weights),
            *recalls,
        ]

    def calibration_error(self, weights: np.ndarray) -> float:
        return np.abs(np.bincount(self.bins, weights * self.overconfidence)).sum() / weights.sum()

    def _auroc(self, weights: np.ndarray) -> float:
        areas = []
        for positives, negatives, below, not_above in self.rankings:
            beaten = np.concatenate([[0], weights[negatives].cumsum()])
            if pairs := weights[positives].sum() * beaten[-1]:
                areas.append(weights[positives] @ (beaten[below] + beaten[not_above]) / 2 / pairs)
        return float(np.mean(areas)) if areas else np.nan


def _intervals(
    values: list[float], scores: WeightedScores, labels: np.ndarray, units: np.ndarray
) -> list[list[float] | None]:
    distinct, unit_of_image = np.unique(units, return_inverse=True)
    random, count = np.random.default_rng(0), len(distinct)
    draws = []
    for _ in range(RESAMPLES):
        times_drawn = np.bincount(random.integers(count, size=count), minlength=count)
        draws.append(scores(times_drawn[unit_of_image].astype(float)))

    by_class = [len(np.unique(units[labels == k])) for k in scores.present]
    evidence = [count, *[min(by_class)] * 3, count, *by_class]  # in groups, for each score
    return [
        _interval(value, drawn, groups) if count > 1 else None
        for value, drawn, groups in zip(values, np.transpose(draws), evidence, strict=True)
    ]


def _interval(value: float, draws: np.ndarray, groups: int) -> list[float] | None:
    if np.isnan(value):
        return None
    if value in (0, 1):  # every resample agrees, which does not make it certain
        wilson = binomtest(int(value) * groups, groups).proportion_ci(CONFIDENCE, "wilson")
        return [min(float(wilson.low), float(value)), max(float(wilson.high), float(value))]
    low, high = np.nanquantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return [float(min(low, value)), float(max(high, value))] if low < high else None
