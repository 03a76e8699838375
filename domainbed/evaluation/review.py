"""volumes.csv: each organ's volume and confidence, with the cases to look at first on top."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from filelock import FileLock

from domainbed.core.files import refuse_to_replace
from domainbed.datasets.scans.survey import measure
from domainbed.datasets.scans.training_range import unusual_measures
from domainbed.evaluation.ensemble import Ensemble, Segmentation
from domainbed.evaluation.scan_scores import volume_ml
from domainbed.reports.spreadsheets import write_csv

TABLE = "volumes.csv"
LOW_CONFIDENCE = 0.85
_COLUMNS = ["case", "organ", "voxels", "volume_ml", "confidence", "flags"]

Row = dict[str, Any]


def review_rows(case: str, image: sitk.Image, result: Segmentation, model: Ensemble) -> list[Row]:
    unusual = [f"unusual {name}" for name in _unusual_for_all(image, model)]
    rows = []
    for index, (organ, confidence) in enumerate(zip(model.organs, result.confidence, strict=True)):
        mask, flags = result.classes == index + 1, []
        if not mask.any():
            flags = ["not found"]
        elif confidence < LOW_CONFIDENCE:
            flags = ["low confidence"]
        cells = case, organ, int(mask.sum()), volume_ml(mask, image), round(confidence, 4)
        rows.append(dict(zip(_COLUMNS, (*cells, "; ".join(flags + unusual)), strict=True)))
    return rows


def _unusual_for_all(image: sitk.Image, model: Ensemble) -> list[str]:
    ranges = model.training_ranges
    if not ranges:
        return []
    measures = measure(image)
    first, *others = (unusual_measures(measures, known) for known in ranges)
    return [name for name in first if all(name in other for other in others)]


def require_own_table(folder: Path, overwrite: bool) -> None:
    """Rows are added to a table of ours, but another file of that name is the user's."""
    if not _earlier_rows(folder):
        refuse_to_replace(folder / TABLE, [], overwrite)


def write_table(folder: Path, rows: list[Row]) -> None:
    """Earlier rows stay, like the masks that they describe."""
    with FileLock(lock := folder / f".{TABLE}.lock"):  # several jobs may fill one folder
        cases = {row["case"] for row in rows}
        cases |= {f"'{case}" for case in cases}  # as names that start like a formula are stored
        rows = [row for row in _earlier_rows(folder) if row["case"] not in cases] + rows
        write_csv(folder / TABLE, in_review_order(rows))
        lock.unlink(missing_ok=True)


def in_review_order(rows: list[Row]) -> list[Row]:
    """Flagged cases come first, and among them the least confident."""
    by_case = defaultdict(list)
    for row in rows:
        by_case[row["case"]].append(row)

    def rank(own: list[Row]) -> tuple[bool, float]:
        return not any(row["flags"] for row in own), min(row["confidence"] for row in own)

    return [row for own in sorted(by_case.values(), key=rank) for row in own]


def _earlier_rows(folder: Path) -> list[Row]:
    try:
        with (folder / TABLE).open(
            encoding="utf-8-sig", errors="surrogateescape", newline=""
        ) as file:
            reader = csv.DictReader(file)
            if reader.fieldnames != _COLUMNS:
                return []
            return [row | {"confidence": float(row["confidence"])} for row in reader]
    except (FileNotFoundError, TypeError, ValueError, csv.Error):
        return []
