"""What the runs of `train` share: selecting a checkpoint, keeping weights, and the curves."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from domainbed.algorithms import Algorithm
from domainbed.core.checkpoints import load_checkpoint
from domainbed.engine.runtime import Runtime
from domainbed.engine.task import Schedule, Task
from domainbed.hyperparameters import Hparams
from domainbed.model_selection import LAST_STEP, Record, Rule
from domainbed.models import MODEL_FILES, save_model
from domainbed.reports.curves import Curve, plot_curves, term_names


@dataclass(frozen=True)
class Setup:
    """A run, as its task needs to know it."""

    algorithm: Algorithm
    runtime: Runtime
    schedule: Schedule
    args: dict[str, Any]
    hparams: Hparams
    model_description: dict[str, Any]  # saved with the weights
    provenance: dict[str, Any]  # goes into the summary


class SupervisedTask(Task):
    metric_title: str

    def __init__(self, setup: Setup, rules: dict[str, Rule]) -> None:
        """`rules` are those that this run's scores allow, by their names in --selection."""
        algorithm = setup.runtime.place(setup.algorithm)
        super().__init__(algorithm, setup.runtime, setup.schedule)
        self.setup, self.args, self.hparams = setup, setup.args, setup.hparams
        self.title = self.args["algorithm"]
        self.rules = rules | {"last": LAST_STEP}
        self.rule = self.rules[self.args["selection"]]

    @abstractmethod
    def scores(self, step: int) -> Record: ...

    @abstractmethod
    def test_scores(self, record: Record) -> dict[str, dict[str, float]]:
        """By held-out domain, then by metric, the main one first."""

    @abstractmethod
    def curves(self) -> list[Curve]: ...

    def evaluate(self, step: int) -> Record:
        return {**self.scores(step), "hparams": self.hparams, "args": self.args}

    def describe(self, record: Record) -> dict[str, float]:
        validation = {rule.column: rule.score(record) for rule in self.rules.values()}
        tests = self.test_scores(record)
        return {
            **{name: record[name] for name in (*term_names(record), "step_time")},
            **{column: score for column, score in validation.items() if score is not None},
            **{f"test {name}": next(iter(scores.values())) for name, scores in tests.items()},
        }

    def keep(self, records: list[Record], folder: Path) -> None:
        newest, names = records[-1], []
        is_last = newest["step"] == self.steps - 1
        if self.rule.select(records) is newest and (self.rule.keys or is_last):
            names.append(MODEL_FILES["selected"])
        if self.args["save_model_every_checkpoint"]:
            names.append(f"model_step{newest['step']}.pkl")
        if is_last:
            names.append(MODEL_FILES["last"])
        for name in names:
            if self.wants_saved(name):
                save_model(folder / name, self.algorithm, self.setup.model_description, newest)

    def load_selected(self, folder: Path) -> None:
        self.algorithm.load_state_dict(
            load_checkpoint(folder / MODEL_FILES["selected"])["model_dict"]
        )

    def wants_saved(self, name: str) -> bool:
        return not self.args["skip_model_save"]

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        def result(rule: Rule) -> dict[str, Any]:
            selected = rule.select(records)
            return {
                "selection": rule.name,
                "step": selected["step"],
                "validation": rule.score(selected),
                "test": self.test_scores(selected),
            }

        summary = result(self.rule)
        plot_curves(
            records, self.metric_title, self.curves(), summary["step"], folder / "curves.png"
        )
        others = [result(rule) for rule in self.rules.values() if rule is not self.rule]
        return {**summary, "other_rules": others, **self.setup.provenance}
