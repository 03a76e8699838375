"""Ranking a sweep's settings: one search for each row, held-out domain, trial and rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from domainbed.model_selection import METHODS, Score, mean
from domainbed.reports.records import Collection, RunResult
from domainbed.reports.rows import Grouping, row_names

OWN_RULE = "own"  # segmentation and WILDS runs select their own checkpoint


class Candidate(NamedTuple):
    score: Score
    run: RunResult  # the one whose test score counts


@dataclass(frozen=True)
class Search:
    method: str
    dataset: str
    row: str
    domain: str
    trial: tuple[int, int]  # the trial seed, and which repeat under another --seed
    ranked: list[Candidate]

    @property
    def winner(self) -> Candidate:
        return self.ranked[0]


def find_searches(collection: Collection, grouping: Grouping | None = None) -> list[Search]:
    """Adds to the collection's notes whatever it has to leave out."""
    grouping = grouping or Grouping()
    grouping.check(collection.runs)
    by_dataset = defaultdict(list)
    for run in collection.runs:
        by_dataset[run.dataset].append(run)

    searches = []
    for dataset, runs in by_dataset.items():
        for method in METHODS if runs[0].is_protocol else [OWN_RULE]:
            for (row, trial), settings in _trials(runs, grouping, method == "translated").items():
                for domain, candidates in _candidates(settings, method).items():
                    if method == "translated" and _translators(candidates) > 1:
                        collection.notes.append(
                            f"{row} on {dataset} {domain} has no translated result: its runs in "
                            f"trial {trial[0]} had different translators"
                        )
                        continue
                    ranked = sorted(candidates, key=_rank, reverse=True)
                    searches.append(Search(method, dataset, row, domain, trial, ranked))
    return searches


def _rank(candidate: Candidate) -> tuple[float, int]:
    return candidate.score.validation, candidate.run.args.get("hparams_seed", 0)


def _translators(candidates: Sequence[Candidate]) -> int:
    return len({candidate.run.summary["translator"]["fingerprint"] for candidate in candidates})


def _trials(
    runs: list[RunResult], grouping: Grouping, by_translator: bool
) -> dict[tuple[str, tuple[int, int]], dict[str, list[RunResult]]]:
    """For each row and trial, the runs of each setting."""
    runs = [run for run in runs if run.summary.get("translator") or not by_translator]
    rows = zip(runs, row_names(runs, grouping, by_translator), strict=True)
    trials: dict[Any, dict[str, list[RunResult]]] = defaultdict(lambda: defaultdict(list))
    seeds_seen: dict[object, list[int]] = defaultdict(list)
    for run, row in sorted(rows, key=lambda pair: pair[0].args["seed"]):
        trial_seed = run.args.get("trial_seed", run.args.get("trial_index"))
        seeds = seeds_seen[row, trial_seed, run.setting, frozenset(run.args.get("test_envs", ()))]
        if run.args["seed"] not in seeds:  # a copy of a run is not another trial
            trials[row, (trial_seed, len(seeds))][run.setting].append(run)
            seeds.append(run.args["seed"])
    return trials


def _candidates(settings: dict[str, list[RunResult]], method: str) -> dict[str, list[Candidate]]:
    by_domain = defaultdict(list)
    for runs in settings.values():
        found = _own_results(runs) if method == OWN_RULE else _protocol_results(runs, method)
        for domain, candidate in found:
            by_domain[domain].append(candidate)
    return by_domain


def _protocol_results(runs: list[RunResult], method: str) -> Iterator[tuple[str, Candidate]]:
    records = {frozenset(run.test_envs): run.candidates for run in runs}
    for run in runs:
        if len(run.test_envs) == 1:
            (env,), names = run.test_envs, run.domain_names
            others = [other for other in range(len(names)) if other != env]
            if score := METHODS[method].score(records, env, others):
                yield names[env], Candidate(score, run)


def _own_results(runs: list[RunResult]) -> Iterator[tuple[str, Candidate]]:
    for run in runs:
        summary = run.summary
        validation = summary["validation"]
        if validation is None:  # it kept its last step; settings still rank on source validation
            scores = [value for key, value in run.records[-1].items() if key.endswith("_out_dice")]
            validation = mean(scores) if scores else 0
        for domain, metrics in summary["test"].items():
            if (test := metrics[summary["metric"]]) is not None:
                yield domain, Candidate(Score(validation, test, summary["step"]), run)
