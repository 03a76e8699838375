"""Reading run folders: ours, and DomainBed's."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.model_selection import Record
from domainbed.reports.migration import in_todays_terms
from domainbed.reports.result import RunResult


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
            collection.runs += read_folder(folder, collection.notes)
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


def read_folder(folder: Path, notes: list[str]) -> list[RunResult]:
    """Adds to `notes` whatever it has to leave out."""
    if not (records := _read_records(folder, notes)):
        return []
    if not (folder / "run.json").exists():
        return _domainbed_runs(folder, records, notes)
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        notes.append(f"{folder} has no readable summary.json, and is left out")
        return []
    return [RunResult(folder, records, in_todays_terms(summary, records))]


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
    return [RunResult(folder, own, in_todays_terms({}, own)) for own in finished]


def _same_run(first: Record, second: Record) -> bool:
    return first["args"] == second["args"] and first["hparams"] == second["hparams"]
