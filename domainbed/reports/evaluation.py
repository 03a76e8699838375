"""The page that `evaluate` writes for a classifier."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, roc_curve

from domainbed.reports.embedding import embedded_figure, embedded_png
from domainbed.reports.page import render

_CLASSES_NAMED = 40  # on the confusion matrix's axes
_CURVES_NAMED = 10
_TILE_SIDE = 160


class Predictions(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray


class Mistake(NamedTuple):
    pixels: np.ndarray  # uint8 RGB
    path: str
    label: str
    predicted: str
    confidence: float


def score_text(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f} [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else f"{value:.3f}"


def render_evaluation(
    title: str,
    metrics: Mapping[str, dict[str, Any]],
    metric_titles: Mapping[str, str],
    predictions: Mapping[str, Predictions],
    class_names: Sequence[str],
    mistakes: Sequence[Mistake],
    notes: Sequence[str],
) -> str:
    """`metrics` and `predictions` have the entry `all`, and one for each domain."""
    shown = {name: entry for name, entry in metrics.items() if len(metrics) > 2 or name != "all"}
    with rc_context({"text.parse_math": False}):  # a $ in a name is just a character
        return render(
            "evaluation.html",
            title=title,
            notes=notes,
            metrics=shown,
            metric_titles=metric_titles,
            class_names=class_names,
            confusion=_confusion(predictions["all"], class_names),
            roc=_roc(predictions["all"], class_names),
            reliability=_reliability({name: predictions[name] for name in shown}),
            mistakes=[(mistake, _tile(mistake.pixels)) for mistake in mistakes],
            score_text=score_text,
        )


def _confusion(predictions: Predictions, class_names: Sequence[str]) -> str:
    classes = range(len(class_names))
    counts = confusion_matrix(
        predictions.labels, predictions.probabilities.argmax(1), labels=list(classes)
    )
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    side = min(3.2 + 0.3 * len(classes), 11)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    panel = figure.add_subplot(xlabel="predicted class", ylabel="true class")
    figure.colorbar(panel.imshow(shares, "Blues", vmin=0, vmax=1), label="share of the true class")
    if len(classes) <= _CLASSES_NAMED:
        names = [name[:24] for name in class_names]
        panel.set_xticks(classes, names, rotation=45, ha="right")
        panel.set_yticks(classes, names)
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            panel.text(column, row, counts[row, column], c=colour, ha="center", va="center", size=8)
    return embedded_figure(figure)


def _unit_square(xlabel: str, ylabel: str) -> Figure:
    figure = Figure(figsize=(5, 4.6), layout="constrained")
    limits = (-0.02, 1.02)
    panel = figure.add_subplot(xlabel=xlabel, ylabel=ylabel, xlim=limits, ylim=limits)
    panel.plot([0, 1], [0, 1], ":", color="grey")
    return figure


def _with_legend(
    figure: Figure, names: Sequence[str], place: Literal["lower right", "upper left"]
) -> str:
    panel = figure.axes[0]
    if len(names) <= _CURVES_NAMED:
        panel.legend(panel.lines[1:], [name[:24] for name in names], loc=place, fontsize="small")
    return embedded_figure(figure)


def _roc(predictions: Predictions, class_names: Sequence[str]) -> str | None:
    labels, probabilities = predictions
    if len(present := np.unique(labels)) < 2:
        return None
    figure = _unit_square("false positive rate", "true positive rate")
    for k in present:
        figure.axes[0].plot(*roc_curve(labels == k, probabilities[:, k])[:2])
    return _with_legend(figure, [class_names[k] for k in present], "lower right")


def _reliability(predictions: Mapping[str, Predictions]) -> str:
    figure = _unit_square("confidence", "accuracy")
    for labels, probabilities in predictions.values():
        is_right, bins = probabilities.argmax(1) == labels, np.clip(len(labels) // 30, 2, 10)
        accuracy, confidence = calibration_curve(
            is_right, probabilities.max(1), pos_label=True, n_bins=bins, strategy="quantile"
        )
        figure.axes[0].plot(confidence, accuracy, marker="o", markersize=4)
    return _with_legend(figure, list(predictions), "upper left")


def _tile(pixels: np.ndarray) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((_TILE_SIDE, _TILE_SIDE))
    picture.save(png := io.BytesIO(), "PNG")
    return embedded_png(png.getvalue())
