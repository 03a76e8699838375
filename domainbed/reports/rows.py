"""Which runs share a row of a table, and what a row's results were chosen among."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from domainbed.core.errors import UserError
from domainbed.reports.result import RunResult

# These change what a score means, so a reader must see them even if every run has them.
_ALWAYS_SHOWN = (
    *("provenance", "paired", "target_supervised"),
    *("swad", "translated_fraction", "self_training"),
)
# Two algorithms differ in these as a matter of course.
_OF_THE_ALGORITHM = ("the algorithm's code", "selection")
_VALUES_LISTED = 6


@dataclass(frozen=True)
class Grouping:
    """The user's exceptions to the rule that switches get rows, and numbers are chosen among."""

    split_by: Sequence[str] = ()
    choose_among: Sequence[str] = ()

    def check(self, runs: Sequence[RunResult]) -> None:
        for name in self.split_by:
            if not any(name in run.hparams or name in run.args for run in runs):
                raise UserError(f"no run has a hyperparameter or flag {name!r} to split by")
        for name in self.choose_among:
            if not any(name in run.searched for run in runs):
                raise UserError(f"{name!r} is no hyperparameter that a table may choose among")


def row_names(runs: Sequence[RunResult], grouping: Grouping, by_translator: bool) -> list[str]:
    """For the runs of one dataset: the algorithm, and whatever sets the run's experiment apart."""
    names = list(dict.fromkeys(name for run in runs for name in run.conditions))
    conditions = {run: _conditions(run, names, by_translator) for run in runs}
    differ_among_all = {
        name
        for name in (*names, "translator")
        if name not in _OF_THE_ALGORITHM
        and _vary(own[name] for own in conditions.values() if name in own)
    }
    by_algorithm = defaultdict(list)
    for run in runs:
        by_algorithm[run.algorithm].append(run)

    rows = {}
    for algorithm, its_runs in by_algorithm.items():
        switches = _ablated(its_runs, grouping)
        shown = {
            *_ALWAYS_SHOWN,
            *differ_among_all,
            *_differing(map(conditions.__getitem__, its_runs)),
        }
        for run in its_runs:
            parts = {name: _switch_value(run, name) for name in switches if name not in names}
            parts |= {k: value for k, value in conditions[run].items() if value and k in shown}
            asked = {name: (run.args | run.hparams).get(name) for name in grouping.split_by}
            parts |= {name: value for name, value in asked.items() if value is not None}
            label = ", ".join(f"{name}={_as_text(value)}" for name, value in parts.items())
            rows[run] = f"{algorithm} [{label}]" if label else algorithm
    return [rows[run] for run in runs]


def _conditions(run: RunResult, names: Sequence[str], by_translator: bool) -> dict[str, Any]:
    """Those that apply to it, with None for each that is switched off."""
    known = run.hparams | run.conditions  # an older run may not have called each a condition
    conditions = {name: known[name] or None for name in names if name in known}
    if by_translator:
        conditions["translator"] = run.summary["fixed_inputs"]["translator"]
    return conditions


def _vary(values: Iterable[Any]) -> bool:
    return any(first != second for first, second in pairwise(values))


def _differing(settings: Iterable[dict[str, Any]]) -> list[str]:
    settings = list(settings)
    names = dict.fromkeys(name for own in settings for name in own)
    return [name for name in names if _vary(own.get(name) for own in settings)]


def _ablated(runs: Sequence[RunResult], grouping: Grouping) -> list[str]:
    """The switches and names to which the user gave different values."""
    given = {
        name
        for run in runs
        for name in run.given_hparams
        if name in run.searched and type(run.searched[name]) not in (int, float)
    }
    switches = sorted(given - set(grouping.choose_among))
    return _differing({name: _switch_value(run, name) for name in switches} for run in runs)


def _switch_value(run: RunResult, name: str) -> Any:
    """A list that the user did not give, such as a spacing, may follow from each trial's data."""
    value = run.searched.get(name)
    is_derived = isinstance(value, list | dict) and name not in run.given_hparams
    return "default" if is_derived else value


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def describe_choice(searches: Iterable[Sequence[RunResult]]) -> str:
    """Of a row, given the candidates of each of its results. It is empty if each had only one."""
    counts, tried = set(), defaultdict[str, list[Any]](list)
    for runs in searches:
        counts.add(len(runs))
        for name in _differing([run.searched for run in runs]):
            tried[name] += [run.searched.get(name) for run in runs]
    if max(counts, default=1) == 1:
        return ""
    count = str(max(counts)) if len(counts) == 1 else f"{min(counts)} to {max(counts)}"
    if any(tried.pop("hparams_seed", ())):
        return f"the best of {count} settings of a random search"
    listed = ", ".join(f"{name} ({_listing(values)})" for name, values in tried.items())
    return f"the best of {count} settings of {listed}"


def _listing(values: Sequence[Any]) -> str:
    if all(type(value) in (int, float) for value in values):
        texts = [f"{value:g}" for value in sorted(set(values))]
    else:
        texts = sorted(set(map(_as_text, values)))
    if len(texts) > _VALUES_LISTED:
        return f"{len(texts)} values, from {texts[0]} to {texts[-1]}"
    return ", ".join(texts)
