"""A comparison as text, as a page and as plain values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from domainbed.reports.comparison import Comparison, Standing
from domainbed.reports.embedding import embedded_figure
from domainbed.reports.formats import aligned, cell_text
from domainbed.reports.organs import organ_tables
from domainbed.reports.page import render, translator_samples
from domainbed.reports.table import Difference
from domainbed.reports.tables import dataset_title, domain_tables, remarks


def _grid(comparison: Comparison, plus_minus: str) -> list[list[str]]:
    baseline = comparison.baseline.method
    header = ["Method", "Mean (trials)", "Worst domain", f"Gain over {baseline}"]
    return [[*header, "The same, over domains", "Seconds a run"]] + [
        [
            own.method,
            cell_text(own.mean, plus_minus),
            f"{own.worst:.1f} on {own.worst_domain}",
            *(gain.text() if gain else "" for gain in (own.over_trials, own.over_domains)),
            f"{own.seconds:.0f}" if own.seconds >= 10 else f"{own.seconds:.1f}",
        ]
        for own in comparison.standings
    ]


def _caption(comparison: Comparison) -> list[str]:
    metric = comparison.searches[0].winner.run.metrics[0].title
    return [
        f"Scores are held-out {metric} in percent, with the sample deviation over trials.",
        "A gain compares runs with the same split. Its first 95% interval is over trials, for "
        "these domains. Its second is over domains, for the mean gain on others like them.",
        "The intervals are not corrected for the number of methods.",
        *remarks(comparison.searches),
    ]


def as_text(comparison: Comparison) -> str:
    lines = [*aligned(_grid(comparison, "+/-")), *_caption(comparison), "", *comparison.verdict()]
    return "\n".join(lines)


def as_values(comparison: Comparison) -> dict[str, Any]:
    """Scores are plain fractions."""

    def gain(difference: Difference | None) -> dict[str, float | None] | None:
        if difference is None:
            return None
        values = {"mean": difference.mean, "low": difference.low, "high": difference.high}
        return {name: None if value is None else value / 100 for name, value in values.items()}

    def entry(own: Standing) -> dict[str, Any]:
        return {
            "mean": own.mean.mean / 100,
            "trials": own.mean.trials,
            "worst": own.worst / 100,
            "worst_domain": own.worst_domain,
            "gain_over_trials": gain(own.over_trials),
            "gain_over_domains": gain(own.over_domains),
            "learned_nothing": own.mean.learned_nothing,
            "seconds": own.seconds,
        }

    return {
        "metric": comparison.searches[0].winner.run.metrics[0].name,
        "baseline": comparison.baseline.method,
        "recommended": comparison.best.method,
        "verdict": comparison.verdict(),
        "methods": {own.method: entry(own) for own in comparison.standings},
    }


def as_page(
    comparison: Comparison, next_step: tuple[str, str], failures: Sequence[tuple[str, str]]
) -> str:
    """`next_step` is a sentence, and the command that it introduces."""
    searches = comparison.searches
    tables = domain_tables(searches)
    if not searches[0].winner.run.follows_protocol:
        tables += organ_tables(searches, comparison.baseline.method)
    methods = [own.method for own in comparison.standings] + comparison.unfinished
    tables = [
        replace(table, rows={name: table.rows[name] for name in methods if name in table.rows})
        for table in tables
    ]
    with rc_context({"text.parse_math": False}):  # a $ in a name is just a character
        return render(
            "comparison.html",
            data=searches[0].winner.run.args.get("data_dir") or dataset_title(searches),
            verdict=comparison.verdict(),
            next_step=next_step,
            best=comparison.best.method,
            grid=_grid(comparison, "±"),
            caption=_caption(comparison),
            gains=_gains(comparison),
            tables=tables,
            translators=list(translator_samples(searches)),
            failures=failures,
        )


def _gains(comparison: Comparison) -> str | None:
    gains = {own.method: own.over_trials for own in comparison.standings if own.over_trials}
    if not gains:
        return None
    figure = Figure(figsize=(10, 0.9 + 0.4 * len(gains)), layout="constrained")
    panel = figure.subplots()
    panel.axvline(0, color="grey", linewidth=1)
    for place, (method, gain) in enumerate(gains.items()):
        margin = None if gain.high is None else gain.high - gain.mean
        colour = "C2" if method == comparison.best.method else "C0"
        panel.errorbar(gain.mean, place, xerr=margin, fmt="o", capsize=4, color=colour)
    panel.set_yticks(range(len(gains)), gains)
    panel.set(
        xlabel=f"points gained over {comparison.baseline.method}", ylim=(len(gains) - 0.5, -0.5)
    )
    panel.spines[["top", "right"]].set_visible(False)
    return embedded_figure(figure)
