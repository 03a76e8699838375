"""The picture of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import NullLocator

from domainbed.core.files import replacing

Records = Sequence[dict[str, Any]]
_TITLES = {"loss": "Loss", "dist_reg": "Divergence", "dual_var": "Dual variable"}
_LINES = {"held out": "-", "OOD validation": "-", "validation": "--", "translated": ":"}


class Curve(NamedTuple):
    key: str
    kind: str
    domain: str
    colour: int


def plot_curves(
    records: Records,
    terms: Sequence[str],
    metric: str,
    curves: Sequence[Curve],
    selected_step: int,
    path: Path,
) -> None:
    """One panel for each term that the algorithm returned, and one for the scores."""
    terms = [key for key in _TITLES if key in terms] + sorted(set(terms) - set(_TITLES))
    rows = len(terms) // 2 + 1
    figure = Figure(figsize=(11, 3.6 * rows))
    # Fixed margins, since an automatic layout draws everything twice more.
    figure.subplots_adjust(0.07, 0.14 / rows, 0.98, 1 - 0.09 / rows, wspace=0.16, hspace=0.33)
    *term_panels, score_panel = (
        figure.add_subplot(rows, 2, index + 1, xlabel="step") for index in range(len(terms) + 1)
    )
    for term, panel in zip(terms, term_panels, strict=True):
        _plot(panel, records, term)
        _set_title(panel, _TITLES.get(term, term))
        if term == "dist_reg" and (gamma := records[0]["hparams"].get("mbdg_gamma")):
            panel.axhline(gamma, color="black", linestyle=":", label="gamma")
            panel.set_yscale("log")
            panel.yaxis.set_major_formatter("{x:g}")  # typesetting powers of ten is slow
            panel.yaxis.set_minor_locator(NullLocator())
            panel.legend()

    for key, kind, domain, colour in curves:
        style = {"color": f"C{colour}", "linestyle": _LINES[kind], "label": f"{kind}: {domain}"}
        _plot(score_panel, records, key, **style)
    score_panel.axvline(selected_step, color="grey", label="selected step")
    _set_title(score_panel, metric[0].upper() + metric[1:])
    plain_legend(score_panel.legend(fontsize="small", ncols=2))
    save_figure(figure, path)


def _set_title(panel: Axes, title: str) -> None:
    """At a given height: finding a free one means measuring every tick's label."""
    panel.set_title(title, y=1, parse_math=False)


def _plot(panel: Axes, records: Records, key: str, **style: Any) -> None:
    present = [record for record in records if key in record]
    panel.plot([r["step"] for r in present], [r[key] for r in present], marker=".", **style)


def plain_legend(legend: Legend) -> None:
    """A $ in a user's name is just a character."""
    for label in legend.get_texts():
        label.set_parse_math(False)


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=100)
