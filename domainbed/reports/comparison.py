"""Which of a few methods does best on held-out domains, and how sure that is."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from domainbed.core.errors import UserError
from domainbed.model_selection import mean
from domainbed.reports.paired import with_interval
from domainbed.reports.result import RunResult
from domainbed.reports.search import OWN_RULE, Search, own_results
from domainbed.reports.table import SAMPLE_DEVIATION, Cell, Difference, summarise
from domainbed.reports.tables import ByDomain, scores_by_row, trial_means

_POINTS_WORTH_MORE_TRIALS = 1


class Standing(NamedTuple):
    """Of one method, in percent, over the trials in which it has every domain."""

    method: str
    mean: Cell
    worst_domain: str
    worst: float
    over_trials: Difference | None  # from the baseline: would other seeds agree?
    over_domains: Difference | None  # would another domain?
    seconds: float  # that a run's steps take

    @property
    def beats_baseline(self) -> bool:
        gain = self.over_trials
        return bool(gain and gain.low is not None and gain.low > 0)


@dataclass(frozen=True)
class Comparison:
    searches: list[Search]  # one for each run, with its method as the row
    standings: list[Standing]  # the baseline's comes first
    unfinished: list[str]  # methods with no whole trial

    @property
    def baseline(self) -> Standing:
        return self.standings[0]

    @property
    def best(self) -> Standing:
        """Every other method is the baseline and more, so the baseline is the cheapest."""
        better = [s for s in self.standings if s.beats_baseline and not s.mean.learned_nothing]
        return max(better, key=lambda own: own.over_trials or (), default=self.baseline)

    def verdict(self) -> list[str]:
        """The recommendation, and then what qualifies it."""
        best, baseline = self.best, self.baseline.method
        metric = self.searches[0].winner.run.metrics[0].title
        if best is not self.baseline:
            lines = self._case_for(best)
        elif self.baseline.mean.trials == 1 and len(self.standings) > 1:
            lines = [
                f"One trial cannot show that anything beats {baseline}. Use {baseline}, which is "
                "the cheapest, or compare again with more trials."
            ]
        else:
            lines = [
                f"Nothing beats {baseline} by more than the noise between trials. "
                f"Use {baseline}, which is the cheapest.",
                *self._near_miss(),
            ]
        lines.append(
            f"On held-out domains, {best.method} scored {best.mean.mean:.1f}% {metric} on average, "
            f"and {best.worst:.1f}% on its worst, {best.worst_domain}. That is optimistic for a "
            "new domain, since the method was chosen on these same ones."
        )
        if failed := [own.method for own in self.standings if own.mean.learned_nothing]:
            lines.append(f"Some runs learned nothing, so do not rely on: {', '.join(failed)}.")
        if self.unfinished:
            lines.append(f"Left out for want of a whole trial: {', '.join(self.unfinished)}.")
        return lines

    def _near_miss(self) -> list[str]:
        gains = {own.method: own.over_trials.mean for own in self.standings if own.over_trials}
        leader = max(gains, key=gains.__getitem__, default=None)
        if leader is None or gains[leader] < _POINTS_WORTH_MORE_TRIALS:
            return []
        return [
            f"{leader} is {gains[leader]:.1f} points ahead, which more trials may confirm. "
            "Raise --n_trials, and the finished runs are kept."
        ]

    def _case_for(self, best: Standing) -> list[str]:
        gain, by_domain = best.over_trials, best.over_domains
        assert gain is not None
        lines = [
            f"Use {best.method}. It beats {self.baseline.method} by {gain.mean:.1f} points "
            f"(95% interval over {gain.pairs} trials: {gain.low:.1f} to {gain.high:.1f})."
        ]
        if by_domain is None or by_domain.low is None or by_domain.low <= 0:
            lines.append(
                "The domains are too few, or too unlike in their gains, to show that other "
                "domains would gain too."
            )
        return lines


def compare_runs(
    runs_by_method: Mapping[str, Sequence[RunResult]], domains: Sequence[str]
) -> Comparison:
    """The first method is the baseline. Each run counts at the step that it selected itself."""
    searches = [
        Search(OWN_RULE, result.run.dataset, method, domain, (*result.run.split, 0), [result])
        for method, runs in runs_by_method.items()
        for domain, result in own_results(runs)
    ]
    baseline = next(iter(runs_by_method))
    scores = scores_by_row(searches, searches[0].winner.run.metrics[0]) if searches else {}
    scores = {method: _whole_trials(scores.get(method, {}), domains) for method in runs_by_method}
    if not scores[baseline]:
        raise UserError(
            f"there is nothing to compare with: no trial of {baseline} has a score on every domain"
        )
    standings = [
        _standing(method, runs, scores[method], None if method == baseline else scores[baseline])
        for method, runs in runs_by_method.items()
        if scores[method]
    ]
    return Comparison(searches, standings, [name for name, own in scores.items() if not own])


def _whole_trials(scores: ByDomain, domains: Sequence[str]) -> ByDomain:
    """Only the trials that have every domain. It is empty if there are none."""
    whole = [
        t for own in scores.values() for t in own if all(t in scores.get(d, ()) for d in domains)
    ]
    return {d: {trial: scores[d][trial] for trial in whole} for d in domains} if whole else {}


def _standing(
    method: str, runs: Sequence[RunResult], scores: ByDomain, baseline: ByDomain | None
) -> Standing:
    domains = list(scores)
    by_domain = {domain: mean(list(scores[domain].values())) for domain in domains}
    worst = min(domains, key=by_domain.__getitem__)
    failures = sum(bool(run.summary.get("learned_nothing")) for run in runs)
    overall = summarise(trial_means(scores, domains), SAMPLE_DEVIATION, failures)

    over_trials = over_domains = None
    if baseline and (shared := scores[worst].keys() & baseline[worst].keys()):
        gains = {d: {t: scores[d][t] - baseline[d][t] for t in sorted(shared)} for d in domains}
        over_trials = with_interval(trial_means(gains, domains))
        over_domains = with_interval([mean(list(own.values())) for own in gains.values()])
    seconds = statistics.median(map(_training_seconds, runs))
    return Standing(method, overall, worst, by_domain[worst], over_trials, over_domains, seconds)


def _training_seconds(run: RunResult) -> float:
    step_time = statistics.median(record["step_time"] for record in run.records)
    return step_time * (run.records[-1]["step"] + 1)
