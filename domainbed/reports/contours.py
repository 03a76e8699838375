"""Predicted and true outlines over slices of a few cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from domainbed.reports.curves import plain_legend, save_figure

_SLICE_QUANTILES = (0.1, 0.35, 0.65, 0.9)


@dataclass(frozen=True)
class ShownCase:
    title: str
    image: np.ndarray  # [channel, z, y, x]; the first channel is shown
    predicted: np.ndarray
    truth: np.ndarray | None


def plot_contours(
    cases: Sequence[ShownCase], organs: Sequence[str], spacing: Sequence[float], path: Path
) -> None:
    figure = Figure(figsize=(12, 3.2 * len(cases) + 0.6), layout="constrained")
    for case, row in zip(cases, figure.subfigures(len(cases), squeeze=False)[:, 0], strict=False):
        row.suptitle(case.title, parse_math=False)
        guide = case.predicted if case.truth is None else case.truth
        filled = np.flatnonzero(guide.any((1, 2))) if guide.any() else np.arange(len(guide))
        slices = np.quantile(filled, _SLICE_QUANTILES, method="nearest")
        for z, panel in zip(slices, row.subplots(1, len(slices)), strict=True):
            picture = case.image[0, z].astype(float)
            panel.imshow(picture, cmap="gray", aspect=spacing[1] / spacing[0])
            panel.set_axis_off()
            _outline(panel, case.predicted[z], "solid")
            if case.truth is not None:
                _outline(panel, case.truth[z], "dotted")
    handles = [Line2D([], [], color=f"C{index}") for index in range(1, len(organs) + 1)]
    handles += [Line2D([], [], color="black", linestyle=line) for line in ("solid", "dotted")]
    labels = [*organs, "predicted", "label"]
    plain_legend(figure.legend(handles, labels, loc="outside lower center", ncols=8))
    save_figure(figure, path)


def _outline(panel: Axes, classes: np.ndarray, line: str) -> None:
    x, y = (np.arange(-1, side + 1) for side in classes.shape[::-1])
    for index in np.unique(classes[classes > 0]):
        panel.contour(x, y, np.pad(classes == index, 1), [0.5], colors=f"C{index}", linestyles=line)
