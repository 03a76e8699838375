"""Which runs share a row of a table, and what a row's results were chosen among."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from domainbed.core.errors import UserError
from domainbed.reports.records import RunResult

_ALWAYS_SHOWN = ("provenance", "target_supervised", "swad")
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
    conditions = []
    for run in runs:
        own = run.conditions | {k: (run.args | run.hparams).get(k) for k in grouping.split_by}
        if by_translator:
            own["translator"] = run.summary["fixed_inputs"]["translator"]
        conditions.append(own)
    shown = _differing(conditions, always=_ALWAYS_SHOWN)
    ablated = _ablated(runs, grouping)

    names = []
    for run, own in zip(runs, conditions, strict=True):
        switches = {name: _switch_value(run, name) for name in ablated[run.algorithm]}
        parts = switches | {name: own[name] for name in shown if own.get(name) not in (None, "")}
        label = ", ".join(f"{name}={_as_text(value)}" for name, value in parts.items())
        names.append(f"{run.algorithm} [{label}]" if label else run.algorithm)
    return names


def _differing(settings: Sequence[dict[str, Any]], always: Sequence[str] = ()) -> list[str]:
    names = dict.fromkeys(name for own in settings for name in own)
    return [
        name
        for name in names
        if name in always or len({_as_text(own.get(name)) for own in settings}) > 1
    ]


def _ablated(runs: Sequence[RunResult], grouping: Grouping) -> dict[str, list[str]]:
    """For each algorithm, the switches and names to which the user gave different values."""
    by_algorithm = defaultdict(list)
    for run in runs:
        by_algorithm[run.algorithm].append(run)
    ablated = {}
    for algorithm, own in by_algorithm.items():
        given = {
            name
            for run in own
            for name in run.given_hparams
            if name in run.searched and type(run.searched[name]) not in (int, float)
        }
        switches = sorted(given - set(grouping.choose_among))
        ablated[algorithm] = _differing(
            [{k: _switch_value(run, k) for k in switches} for run in own]
        )
    return ablated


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
