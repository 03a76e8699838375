"""Ranking a sweep's settings: one search for each row, held-out domain, trial and rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from domainbed.core.metrics import Metric
from domainbed.model_selection import METHODS, Score
from domainbed.reports.records import Collection
from domainbed.reports.result import RunResult
from domainbed.reports.rows import Grouping, row_names

OWN_RULE = "own"  # segmentation and WILDS runs select their own checkpoint
Trial = tuple[int, int, int]  # the trial seed, the fold, and which repeat under another --seed


class Candidate(NamedTuple):
    score: Score
    run: RunResult  # the one whose test score counts


@dataclass(frozen=True)
class Search:
    method: str
    dataset: str
    row: str
    domain: str
    trial: Trial
    ranked: list[Candidate]

    @property
    def winner(self) -> Candidate:
        return self.ranked[0]

    def test_score(self, metric: Metric) -> float | None:
        """Of the winner at its selected step, if it has that metric."""
        score, run = self.winner
        if self.method == OWN_RULE:
            return run.summary["test"][self.domain].get(metric.name)
        key = run.summary["test_keys"][self.domain].get(metric.name)
        return next(record.get(key) for record in run.candidates if record["step"] == score.step)


def find_searches(collection: Collection, grouping: Grouping | None = None) -> list[Search]:
    """Adds to the collection's notes whatever it has to leave out."""
    grouping = grouping or Grouping()
    grouping.check(collection.runs)
    comparable = defaultdict(list)
    for run in collection.runs:
        comparable[run.dataset, run.follows_protocol].append(run)

    searches = []
    for (dataset, follows_protocol), runs in comparable.items():
        for method in METHODS if follows_protocol else [OWN_RULE]:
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
) -> dict[tuple[str, Trial], dict[str, list[RunResult]]]:
    """For each row and trial, the runs of each setting."""
    runs = [run for run in runs if run.summary.get("translator") or not by_translator]
    rows = zip(runs, row_names(runs, grouping, by_translator), strict=True)
    trials: dict[Any, dict[str, list[RunResult]]] = defaultdict(lambda: defaultdict(list))
    seeds_seen: dict[object, list[int]] = defaultdict(list)
    for run, row in sorted(rows, key=lambda pair: pair[0].args["seed"]):
        seeds = seeds_seen[row, run.split, run.setting, frozenset(run.test_envs)]
        if run.args["seed"] not in seeds:  # a copy of a run is not another trial
            trials[row, (*run.split, len(seeds))][run.setting].append(run)
            seeds.append(run.args["seed"])
    return trials


def _candidates(settings: dict[str, list[RunResult]], method: str) -> dict[str, list[Candidate]]:
    by_domain = defaultdict(list)
    for runs in settings.values():
        found = own_results(runs) if method == OWN_RULE else _protocol_results(runs, method)
        for domain, candidate in found:
            by_domain[domain].append(candidate)
    return by_domain


def _protocol_results(runs: list[RunResult], method: str) -> Iterator[tuple[str, Candidate]]:
    records = {frozenset(run.test_envs): run.candidates for run in runs}
    for run in runs:
        if len(run.test_envs) == 1:
            (env,), names = run.test_envs, run.domain_names
            others = [other for other in range(len(names)) if other != env]
            if score := METHODS[method].score(records, env, others, run.metrics[0].name):
                yield names[env], Candidate(score, run)


def own_results(runs: Sequence[RunResult]) -> Iterator[tuple[str, Candidate]]:
    """For each held-out domain of each run, the checkpoint that the run itself selected."""
    for run in runs:
        summary = run.summary
        validation = summary["validation"]
        if validation is None:  # it kept its last step; settings still rank on source validation
            *_, validation = 0.0, *run.validation_curve("validation")
        for domain, metrics in summary["test"].items():
            if (test := metrics.get(run.metrics[0].name)) is not None:
                yield domain, Candidate(Score(validation, test, summary["step"]), run)
