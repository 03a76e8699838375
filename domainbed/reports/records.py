"""Reading run folders: ours, and DomainBed's."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from domainbed.core import catalog
from domainbed.core.errors import UserError
from domainbed.model_selection import Record

_TRANSLATOR_PATHS = ("mbdg_model_path", "mbdg_config_path")
_SEARCHED_FLAGS = ("hparams_seed", "stain_jitter", "lr_decay")
_BACKBONE_SWITCHES = ("resnet18", "resnet50_augmix", "vit", "freeze_bn")
_DATA_SETTINGS = (
    *("holdout_fraction", "uda_holdout_fraction", "target_supervised", "organs", "swad"),
    *("stand_in", "short_epoch", "split_scheme"),
)


@dataclass(eq=False)
class RunResult:
    folder: Path
    args: dict[str, Any]
    hparams: dict[str, Any]
    records: list[Record]  # without args and hparams
    summary: dict[str, Any]  # empty for DomainBed's runs

    @property
    def dataset(self) -> str:
        return self.args["dataset"]

    @property
    def test_envs(self) -> list[int]:
        return self.args["test_envs"]

    @property
    def is_protocol(self) -> bool:
        """A classifier under DomainBed's protocol, and not segmentation or WILDS."""
        return self.summary.get("metric", "acc") == "acc"

    @cached_property
    def domain_names(self) -> list[str]:
        count = sum(key.endswith("_out_acc") for key in self.records[0])
        known = self.summary.get("domains") or catalog.DOMAINS.get(self.dataset)
        return list(known or (f"env{env}" for env in range(count)))

    @cached_property
    def setting(self) -> str:
        """What a search varies. Runs that agree in it, in one trial, are repeats."""
        hparams = {k: v for k, v in self.hparams.items() if k not in _TRANSLATOR_PATHS}
        flags = [self.args.get(name) for name in _SEARCHED_FLAGS]
        return json.dumps([flags, hparams, self.summary.get("fixed_inputs")], sort_keys=True)

    @cached_property
    def candidates(self) -> list[Record]:
        """The records that a rule chooses among: with SWAD, only that of the average."""
        if swad := self.summary.get("swad"):  # such runs end early, each at a step of its own
            return [self.records[-1] | {"step": swad["planned_steps"] - 1}]
        return self.records

    def _budget(self) -> dict[str, Any]:
        if "n_epochs" in self.args:
            return {"epochs": self.args["n_epochs"]}
        return {"steps": self.candidates[-1]["step"] + 1 if self.summary else self.args["steps"]}

    @cached_property
    def conditions(self) -> dict[str, Any]:
        """Results under different conditions are never pooled."""
        given, summary = self.args | self.hparams, self.summary
        provenance = (summary.get("translator") or {}).get("provenance")
        # Under the protocol, runs that hold out two domains belong to those that hold out one.
        held_out = [] if self.is_protocol else self.args.get("test_envs", [])
        return {
            "code": "ours" if summary else "DomainBed",
            "data": summary.get("fixed_inputs", {}).get("data"),
            "backbone": summary.get("backbone") or "+".join(filter(given.get, _BACKBONE_SWITCHES)),
            **self._budget(),
            "held_out": held_out if len(held_out) > 1 else None,
            "adapts": given.get("task") == "domain_adaptation" or None,
            "provenance": "unknown" if provenance == catalog.PROVENANCE_UNKNOWN else None,
            **{name: given.get(name) for name in ("pretrained", "cnn_width", "image_size")},
            **{name: given.get(name) or None for name in _DATA_SETTINGS},
        }


@dataclass
class Collection:
    runs: list[RunResult] = field(default_factory=list)
    unfinished: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def first_record(folder: Path) -> Record:
    try:
        with (folder / "results.jsonl").open("rb") as results:
            return json.loads(results.readline())
    except (OSError, ValueError):
        return {}


def read_runs(root: Path) -> Collection:
    """The runs at any depth. Those without `done` are only listed."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    collection = Collection()
    for parent, folders, files in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("attempt-"))
        if "done" not in files and ("results.jsonl" in files or "failed.txt" in files):
            collection.unfinished.append(Path(parent))
        elif "results.jsonl" in files and (run := _read_run(Path(parent), files, collection.notes)):
            collection.runs.append(run)
    return collection


def _read_run(folder: Path, files: list[str], notes: list[str]) -> RunResult | None:
    first, path = first_record(folder), folder / "results.jsonl"
    if "args" not in first:
        notes.append(f"{path} does not start with a record, and is left out")
        return None
    text = path.read_text("utf-8", "replace")
    for key in ("args", "hparams"):  # the same in every line, and most of the work of parsing it
        text = text.replace(f'"{key}": {json.dumps(first[key], sort_keys=True)}', f'"{key}": 0')
    by_step = {}
    for number, line in enumerate(text.splitlines(), start=1):
        try:
            record = json.loads(line)
            by_step[record["step"]] = record  # DomainBed appends a rerun to the same file
        except ValueError:
            if line.strip():
                notes.append(f"line {number} of {path} is torn, and is left out")
    try:
        summary = json.loads((folder / "summary.json").read_bytes()) if "run.json" in files else {}
    except (FileNotFoundError, ValueError):
        notes.append(f"{folder} has no readable summary.json, and is left out")
        return None
    return RunResult(folder, first["args"], first["hparams"], list(by_step.values()), summary)
