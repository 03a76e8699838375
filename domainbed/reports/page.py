"""One self-contained HTML report of a sweep."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from domainbed.reports.embedding import embedded_figure, embedded_png
from domainbed.reports.formats import cell_text
from domainbed.reports.replay import replay_command
from domainbed.reports.search import OWN_RULE, Search
from domainbed.reports.table import Cell, Table

_TRANSLATORS_SHOWN = 12
_PANELS_ACROSS = 3


def render_report(
    tables: Sequence[Table],
    searches: Sequence[Search],
    notes: Sequence[str],
    failures: Sequence[tuple[str, str]],
) -> str:
    with rc_context({"text.parse_math": False}):  # a $ in a name is just a character
        return render(
            "report.html",
            tables=[(table, None if table.baseline else _bars(table)) for table in tables],
            rows=list(_rows(searches)),
            translators=list(translator_samples(searches)),
            notes=notes,
            failures=failures,
            replay_command=replay_command,
        )


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    pages.globals["cell_text"] = cell_text
    return pages.get_template(template).render(values)


def _bars(table: Table) -> str:
    figure = Figure(figsize=(10, 2.8 + len(table.rows) // 12), layout="constrained")
    panel, width, bars = figure.subplots(), 0.8 / len(table.rows), []
    for index, cells in enumerate(table.rows.values()):
        shown = {
            place: cell
            for place, name in enumerate(table.names)
            if isinstance(cell := cells.get(name), Cell)
        }
        places = [place - 0.4 + (index + 0.5) * width for place in shown]
        errors = [cell.error or 0 for cell in shown.values()]
        heights = [cell.mean for cell in shown.values()]
        bars.append(panel.bar(places, heights, width, yerr=errors or None, color=f"C{index}"))
    panel.set_xticks(range(len(table.names)), table.names)
    panel.set(ylabel=table.metric.title, xlim=(-0.5, len(table.names) - 0.5))
    figure.legend(bars, table.rows, loc="outside right upper", fontsize="small")  # type: ignore[call-overload]
    return embedded_figure(figure)


def _rows(searches: Sequence[Search]) -> Iterator[dict[str, Any]]:
    """For each dataset and algorithm: every winner, and pictures under the rule that it is for."""
    groups = defaultdict(list)
    for search in searches:
        groups[search.dataset, search.winner.run.algorithm].append(search)
    for (dataset, algorithm), group in sorted(groups.items()):
        is_translated = group[0].winner.run.summary["rule"] == "translated"
        method = "translated" if is_translated else "training_domain"
        if group[0].method == OWN_RULE:
            method = OWN_RULE
        main = [search for search in group if search.method == method]
        pictures = [_curves(main, method), _hparams_against_validation(main)] if main else []
        yield {
            "title": f"{algorithm} on {dataset}",
            "searches": sorted(
                group, key=lambda search: (search.method, search.row, search.domain)
            ),
            "pictures": [picture for picture in pictures if picture],
        }


def _curves(searches: Sequence[Search], method: str) -> tuple[str, str]:
    figure = Figure(figsize=(10, 3), layout="constrained")
    validation_panel, test_panel = figure.subplots(1, 2, sharey=True)
    domains, lines = sorted({search.domain for search in searches}), {}
    for search in searches:
        (score, run), style = search.winner, {"color": f"C{domains.index(search.domain)}"}
        steps = [record["step"] for record in run.records]
        if means := run.validation_curve("translated" if method == "translated" else "validation"):
            validation_panel.plot(steps, means, **style)
        key = run.summary["test_keys"].get(search.domain, {}).get(run.metrics[0].name)
        if key in run.records[0]:
            test_panel.plot(steps, [record[key] for record in run.records], **style)
        (lines[search.domain],) = test_panel.plot(score.step, score.test, "o", **style)
    validation_panel.set(title="Validation", xlabel="step")
    test_panel.set(title="Held out; the dot is the selected step", xlabel="step")
    figure.legend(lines.values(), lines, loc="outside right upper", title="held out")
    return "Curves of the winning runs", embedded_figure(figure)


def _hparams_against_validation(searches: Sequence[Search]) -> tuple[str, str] | None:
    """A colour for each search, since scores compare only within one."""
    runs = [candidate.run for search in searches for candidate in search.ranked]
    varied = [
        name
        for name, value in runs[0].hparams.items()
        if type(value) in (int, float)
        and any(run.hparams.get(name, value) != value for run in runs)
    ]
    if not varied:
        return None
    down = math.ceil(len(varied) / _PANELS_ACROSS)
    figure = Figure(figsize=(10, 2.6 * down), layout="constrained")
    for index, name in enumerate(varied, start=1):
        panel = figure.add_subplot(down, _PANELS_ACROSS, index, xlabel=name, ylabel="validation")
        for search in searches:
            tried = [run.hparams.get(name, math.nan) for _, run in search.ranked]
            panel.scatter(tried, [score.validation for score, _ in search.ranked], s=14)
        values = [run.hparams[name] for run in runs if name in run.hparams]
        if 0 < 10 * min(values) < max(values):
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
            panel.minorticks_off()
    return "Hyperparameters against the validation score", embedded_figure(figure)


def translator_samples(searches: Sequence[Search]) -> Iterator[tuple[str, str]]:
    """A caption and a sheet for each of the winners' translators."""
    sheets = {}
    for run in dict.fromkeys(search.winner.run for search in searches):
        if not (report := run.summary.get("translator")):
            continue
        caption, sheet = report.get("name", "munit"), run.folder / "translations.png"
        if "diversity" in report:
            caption += f", {report['provenance']}"
            caption += f": diversity {report['diversity']:.2f}, content {report['content']:.2f}"
            sheet = sheet if sheet.exists() else Path(report["path"]).with_name("samples.png")
        if sheet.exists():
            sheets[run.dataset, caption] = sheet
    for (dataset, caption), sheet in sorted(sheets.items())[:_TRANSLATORS_SHOWN]:
        yield f"{dataset}, {caption}", embedded_png(sheet.read_bytes())
