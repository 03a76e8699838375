"""One finished run, as its records and its summary describe it."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from domainbed.config import TrainConfig
from domainbed.core import catalog
from domainbed.core.metrics import Metric
from domainbed.core.names import find_name
from domainbed.model_selection import Record

_FLAGS = TrainConfig.flags()


@dataclass(eq=False)
class RunResult:
    folder: Path
    records: list[Record]
    summary: dict[str, Any]  # in today's terms, whoever wrote the run

    @property
    def args(self) -> dict[str, Any]:
        return self.records[-1]["args"]

    @property
    def hparams(self) -> dict[str, Any]:
        return self.records[-1]["hparams"]

    @property
    def dataset(self) -> str:
        return self.args["dataset"]

    @property
    def algorithm(self) -> str:
        return self.args["algorithm"]

    @property
    def test_envs(self) -> list[int]:
        """It is empty for WILDS, which has fixed splits."""
        return self.args.get("test_envs", [])

    @property
    def split(self) -> tuple[int, int]:
        """Its trial seed and fold, which together decide what it trains on."""
        return self.args.get("trial_seed", self.args.get("trial_index", 0)), self.args.get(
            "fold", 0
        )

    @property
    def follows_protocol(self) -> bool:
        """DomainBed's rules can choose among its records. Other runs select their own step."""
        return self.summary["follows_protocol"]

    @property
    def domain_names(self) -> list[str]:
        return list(self.summary["domains"])

    @cached_property
    def metrics(self) -> list[Metric]:
        """The first one selects."""
        return [Metric(**fields) for fields in self.summary["metrics"]]

    @cached_property
    def candidates(self) -> list[Record]:
        """The records that a rule chooses among: with SWAD, only that of the average."""
        if swad := self.summary.get("swad"):  # such runs end early, each at a step of its own
            return [self.records[-1] | {"step": swad["planned_steps"] - 1}]
        return self.records

    def validation_curve(self, rule: str) -> list[float]:
        """A score for each record, or none if the run did not record what the rule needs."""
        keys = self.summary["validation_keys"].get(rule, ())
        keys = [key for key in keys if key in self.records[0]]
        return [sum(r[key] for key in keys) / len(keys) for r in self.records] if keys else []

    @cached_property
    def given_hparams(self) -> set[str]:
        """The names of those that the user gave, and that were not drawn or left at a default."""
        given = self.args.get("hparams") or {}
        names = json.loads(os.fsencode(given)) if isinstance(given, str) else given
        return {find_name(name, self.hparams) or name for name in names}

    @cached_property
    def searched(self) -> dict[str, Any]:
        """The hyperparameters and flags that a search may vary."""
        fixed = {*catalog.TRANSLATOR_PATHS, *self.conditions}
        hparams = {name: value for name, value in self.hparams.items() if name not in fixed}
        schedule = {"checkpoint_freq": self.args.get("checkpoint_freq")}
        return hparams | self.summary["searched"] | schedule

    @cached_property
    def setting(self) -> str:
        """Runs of one row and trial that agree in this are repeats."""
        translator = self.summary["fixed_inputs"].get("translator")
        return json.dumps([self.searched, translator], sort_keys=True)

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """Results under different conditions are never pooled. A flag's default is None here."""
        summary = self.summary
        declared = {
            name: None if self._is_usual(name, value) else value
            for name, value in summary["conditions"].items()
        }
        provenance = (summary.get("translator") or {}).get("provenance")
        # Under the protocol, runs that hold out two domains belong to those that hold out one.
        holds_out_several = len(self.test_envs) > 1 and not self.follows_protocol
        facts = {
            "code": summary.get("written_by", "ours"),
            "data": summary["fixed_inputs"].get("data"),
            "backbone": summary.get("backbone"),
            "held_out": self.test_envs if holds_out_several else None,
            "selection": None if self.follows_protocol else self.args.get("selection"),
            "provenance": "unknown" if provenance == catalog.PROVENANCE_UNKNOWN else None,
        }
        others = {name: value for name, value in declared.items() if name not in facts}
        return facts | others | summary.get("code", {})

    def _is_usual(self, name: str, value: Any) -> bool:
        if name not in _FLAGS:
            return False
        # A benchmark keeps its published splits, so there the former values meant the same.
        is_benchmark = bool(catalog.DOMAINS.get(self.dataset))
        return value == _FLAGS[name].default or (is_benchmark and value == _FLAGS[name].former)
