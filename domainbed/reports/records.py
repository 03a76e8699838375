"""Reading run folders: ours, and DomainBed's."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from domainbed.core import catalog
from domainbed.core.errors import UserError
from domainbed.core.names import find_name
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
    records: list[Record]
    summary: dict[str, Any]  # empty for DomainBed's runs

    @property
    def dataset(self) -> str:
        return self.args["dataset"]

    @property
    def algorithm(self) -> str:
        return self.args["algorithm"]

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
    def given_hparams(self) -> set[str]:
        """The names of those that the user gave, and that were not drawn or left at a default."""
        given = self.args.get("hparams") or {}
        names = json.loads(os.fsencode(given)) if isinstance(given, str) else given
        return {find_name(name, self.hparams) or name for name in names}

    @cached_property
    def searched(self) -> dict[str, Any]:
        """The hyperparameters and flags that a search may vary."""
        fixed = {*_TRANSLATOR_PATHS, *self.conditions}
        hparams = {name: value for name, value in self.hparams.items() if name not in fixed}
        return hparams | {name: self.args[name] for name in _SEARCHED_FLAGS if name in self.args}

    @cached_property
    def setting(self) -> str:
        """Runs of one row and trial that agree in this are repeats."""
        hparams = {k: v for k, v in self.hparams.items() if k not in _TRANSLATOR_PATHS}
        inputs = self.summary.get("fixed_inputs")
        return json.dumps([hparams | self.searched, inputs], sort_keys=True)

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


def _parse_record(line: str | bytes) -> Record:
    """Empty if the line is torn, or is no record."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    is_record = isinstance(record, dict) and record.keys() >= {"args", "hparams", "step"}
    return record if is_record else {}


def first_record(folder: Path) -> Record:
    try:
        with (folder / "results.jsonl").open("rb") as results:
            return _parse_record(results.readline())
    except OSError:
        return {}


def read_runs(root: Path) -> Collection:
    """The runs at any depth. Those without `done` are only listed."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    collection = Collection()
    for folder, files in _folders(root):
        if "done" not in files and ("results.jsonl" in files or "failed.txt" in files):
            collection.unfinished.append(folder)
        elif "results.jsonl" in files:
            collection.runs += _read_folder(folder, "run.json" in files, collection.notes)
    return collection


def _folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each once, however many links lead to it, with the names of its files."""
    seen = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        if (place := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(place)
        folders[:] = sorted(n for n in folders if not n.startswith(("attempt-", ".deleted-")))
        yield Path(parent), files


def _read_folder(folder: Path, is_ours: bool, notes: list[str]) -> list[RunResult]:
    if not (records := _read_records(folder, notes)):
        return []
    if not is_ours:
        return _domainbed_runs(folder, records, notes)
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        notes.append(f"{folder} has no readable summary.json, and is left out")
        return []
    return [RunResult(folder, records[-1]["args"], records[-1]["hparams"], records, summary)]


def _read_records(folder: Path, notes: list[str]) -> list[Record]:
    first, path = first_record(folder), folder / "results.jsonl"
    if not first:
        notes.append(f"{path} does not start with a record, and is left out")
        return []
    text, settings = path.read_text("utf-8", "replace"), ("args", "hparams")
    for key in settings:  # usually the same in every line, and most of the work of parsing it
        text = text.replace(f'"{key}": {json.dumps(first[key], sort_keys=True)}', f'"{key}": 0')
    records = []
    for number, line in enumerate(text.splitlines(), start=1):
        if record := _parse_record(line):
            records.append(record | {key: first[key] for key in settings if record[key] == 0})
        elif line.strip():
            notes.append(f"line {number} of {path} is torn, and is left out")
    return records


def _domainbed_runs(folder: Path, records: list[Record], notes: list[str]) -> list[RunResult]:
    """DomainBed appends every run in a folder to one file, and `done` vouches for only one."""
    attempts: list[list[Record]] = []
    for record in records:
        latest = next((own for own in reversed(attempts) if _same_run(own[0], record)), None)
        if latest and record["step"] > latest[-1]["step"]:
            latest.append(record)
        else:
            attempts.append([record])

    def budget(attempt: list[Record]) -> tuple[str, int | None]:
        return attempt[0]["args"]["dataset"], attempt[0]["args"].get("steps")

    last_steps = defaultdict(list)
    for attempt in attempts:
        last_steps[budget(attempt)].append(attempt[-1]["step"])
    finished: list[list[Record]] = []
    for attempt in reversed(attempts):
        _, steps = budget(attempt)
        end = steps - 1 if steps and len(attempts) > 1 else max(last_steps[budget(attempt)])
        is_repeated = any(_same_run(later[0], attempt[0]) for later in finished)
        if attempt[-1]["step"] >= end and not is_repeated:
            finished.append(attempt)
    if len(attempts) > 1:
        notes.append(
            f"{folder} holds {len(attempts)} runs in one file; "
            f"{len(attempts) - len(finished)} left out as stopped early or run again"
        )
    return [RunResult(folder, own[0]["args"], own[0]["hparams"], own, {}) for own in finished]


def _same_run(first: Record, second: Record) -> bool:
    return first["args"] == second["args"] and first["hparams"] == second["hparams"]
