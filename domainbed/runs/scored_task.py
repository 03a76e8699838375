"""A task whose checkpoints are scored, so that a rule can select one or SWAD can average them."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from domainbed.core.metrics import Metric
from domainbed.engine.task import Task
from domainbed.model_selection import LAST_STEP, Record, Rule
from domainbed.runs.swad import Swad

_BOOKKEEPING = ("step", "step_time", "epoch", "mem_gb", "hparams", "args")


class ScoredTask(Task):
    metrics: Sequence[Metric]  # the first one selects
    rules: dict[str, Rule]  # those that its scores allow, by their names in --selection
    selection = "validation"
    swad: Swad | None = None

    @abstractmethod
    def scores(self, step: int) -> Record: ...

    @abstractmethod
    def score_keys(self) -> list[str]:
        """Those of `scores`. A record's other keys are the terms of the algorithm's loss."""

    @abstractmethod
    def test_keys(self) -> dict[str, dict[str, str]]:
        """The records' held-out scores, by domain and then by metric, the main one first."""

    @abstractmethod
    def validation_loss(self) -> float:
        """What SWAD follows."""

    @property
    def rule(self) -> Rule:
        if self.swad:
            return Swad.RULE
        return LAST_STEP if self.selection == "last" else self.rules[self.selection]

    def test_scores(self, record: Record) -> dict[str, dict[str, float]]:
        return {
            domain: {metric: record[key] for metric, key in keys.items() if key in record}
            for domain, keys in self.test_keys().items()
        }

    def terms(self, records: list[Record]) -> list[str]:
        others = {*_BOOKKEEPING, *self.score_keys()}
        return list(dict.fromkeys(key for r in records for key in r if key not in others))

    def result(self, rule: Rule, records: list[Record]) -> dict[str, Any]:
        selected = rule.select(records)
        return {
            "selection": rule.name,
            "step": selected["step"],
            "validation": rule.score(selected),
            "test": self.test_scores(selected),
        }

    def describe(self, record: Record) -> dict[str, float]:
        validation = {rule.column: rule.score(record) for rule in self.rules.values()}
        tests = self.test_scores(record)
        return {
            **{name: record[name] for name in (*self.terms([record]), "step_time")},
            **{column: score for column, score in validation.items() if score is not None},
            **{f"test {name}": next(iter(scores.values())) for name, scores in tests.items()},
        }

    def after_step(self) -> None:
        if self.swad:
            self.swad.after_step()

    def state(self) -> dict[str, Any]:
        return super().state() | ({"swad": self.swad.state()} if self.swad else {})

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.swad:
            self.swad.restore(state["swad"])
