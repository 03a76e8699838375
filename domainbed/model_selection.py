"""Choosing a run's checkpoint, and scoring a sweep's settings. Only the oracle reads test data."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, ClassVar, NamedTuple

from domainbed.core.query import Q

Record = dict[str, Any]


def mean(values: Sequence[float]) -> float:
    """Added up from left to right, as DomainBed does, so that ties fall the same way."""
    return reduce(add, values) / len(values)


@dataclass(frozen=True)
class Rule:
    """The best mean of some recorded scores, or with none the last record.

    A tie goes to the lower loss, where a run has recorded that, and then to the earlier step.
    """

    name: str
    column: str = ""
    keys: tuple[str, ...] = ()
    loss_keys: tuple[str, ...] = ()

    def score(self, record: Record) -> float | None:
        return mean([record[key] for key in self.keys]) if self.keys else None

    def select(self, records: Sequence[Record]) -> Record:
        if not self.keys:
            return records[-1]
        loss_keys = [key for key in self.loss_keys if key in records[0]]
        return max(records, key=lambda r: (self.score(r), -sum(r[key] for key in loss_keys)))


LAST_STEP = Rule("last step")


def training_domain_validation(envs: Sequence[int], metric: str = "acc") -> Rule:
    keys, losses = (tuple(f"env{env}_out_{name}" for env in envs) for name in (metric, "loss"))
    return Rule("training-domain validation", "validation", keys, losses)


def translated_validation(envs: Sequence[int], metric: str = "acc") -> Rule:
    keys, losses = (
        tuple(f"env{env}_out_translated_{name}" for env in envs) for name in (metric, "loss")
    )
    return Rule("translated validation", "translated", keys, losses)


class Score(NamedTuple):
    """One setting's result for one held-out domain."""

    validation: float
    test: float
    step: int


RecordsByHeldOut = dict[frozenset[int], list[Record]]


def _best(rule: Rule, records: list[Record], env: int, metric: str) -> Score | None:
    if not records or any(key not in records[0] for key in rule.keys):
        return None
    best = rule.select(records)
    return Score(rule.score(best) or 0, best[f"env{env}_in_{metric}"], best["step"])


def _by_training_domains(
    runs: RecordsByHeldOut, env: int, others: list[int], metric: str
) -> Score | None:
    return _best(
        training_domain_validation(others, metric), runs.get(frozenset([env]), []), env, metric
    )


def _by_translations(
    runs: RecordsByHeldOut, env: int, others: list[int], metric: str
) -> Score | None:
    return _best(translated_validation(others, metric), runs.get(frozenset([env]), []), env, metric)


def _by_leaving_one_out(
    runs: RecordsByHeldOut, env: int, others: list[int], metric: str
) -> Score | None:
    """Each training domain in turn is held out too, in a run of its own, and scored there."""
    pairs = {
        other: {record["step"]: record for record in runs.get(frozenset([env, other]), [])}
        for other in others
    }
    scores, losses = [], {}
    for record in runs.get(frozenset([env]), []):
        step = record["step"]
        if all(step in by_step for by_step in pairs.values()):
            validation = mean([pairs[k][step][f"env{k}_in_{metric}"] for k in others])
            scores.append(Score(validation, record[f"env{env}_in_{metric}"], step))
            losses[step] = sum(pairs[k][step].get(f"env{k}_out_loss", 0) for k in others)
    # Ties are broken as a Rule breaks them.
    return max(scores, key=lambda score: (score.validation, -losses[score.step]), default=None)


def _by_oracle(runs: RecordsByHeldOut, env: int, others: list[int], metric: str) -> Score | None:
    last = runs.get(frozenset([env]), [])[-1:]
    return _best(Rule("oracle", keys=(f"env{env}_out_{metric}",)), last, env, metric)


class Method(NamedTuple):
    """A way to choose a sweep's result: first each setting's step, then the best setting."""

    title: str
    choose: Callable[[RecordsByHeldOut, int, list[int], str], Score | None]

    def score(
        self, runs: RecordsByHeldOut, env: int, others: list[int], metric: str = "acc"
    ) -> Score | None:
        return self.choose(runs, env, others, metric)


METHODS = {
    "training_domain": Method("training-domain validation set", _by_training_domains),
    "translated": Method("translated validation set", _by_translations),
    "leave_one_out": Method("leave-one-domain-out cross-validation", _by_leaving_one_out),
    "oracle": Method("test-domain validation set (oracle: uses test data)", _by_oracle),
}


class SelectionMethod:
    """One of `METHODS`, for scripts that were written for DomainBed."""

    name: ClassVar[str]
    KEY: ClassVar[str]

    @classmethod
    def run_acc(cls, run_records: Iterable[Record]) -> dict[str, float] | None:
        """For the records of one setting: of the run that holds out one domain, and its pairs."""
        runs: RecordsByHeldOut = defaultdict(list)
        for record in sorted(run_records, key=lambda record: record["step"]):
            runs[frozenset(record["args"]["test_envs"])].append(record)
        if (single := next((envs for envs in runs if len(envs) == 1), None)) is None:
            return None
        (env,), count = single, sum(key.endswith("_out_acc") for key in runs[single][0])
        score = METHODS[cls.KEY].score(runs, env, [k for k in range(count) if k != env])
        return score and {"val_acc": score.validation, "test_acc": score.test}

    @classmethod
    def hparams_accs(cls, records: Iterable[Record]) -> Q:
        """Each setting's `run_acc` and records, the best first."""
        settings = Q(records).group("args.hparams_seed")
        scored = Q((cls.run_acc(own), own) for _, own in settings).filter(lambda pair: pair[0])
        return Q(reversed(scored.sorted(lambda pair: pair[0]["val_acc"])))

    @classmethod
    def sweep_acc(cls, records: Iterable[Record]) -> float | None:
        return next((best["test_acc"] for best, _ in cls.hparams_accs(records)), None)


class IIDAccuracySelectionMethod(SelectionMethod):
    KEY, name = "training_domain", "training-domain validation set"


class LeaveOneOutSelectionMethod(SelectionMethod):
    KEY, name = "leave_one_out", "leave-one-domain-out cross-validation"


class OracleSelectionMethod(SelectionMethod):
    KEY, name = "oracle", "test-domain validation set (oracle)"
