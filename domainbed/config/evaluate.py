"""The flags of `evaluate`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from domainbed.config import readers
from domainbed.config.base import flag
from domainbed.config.predict import ScanConfig
from domainbed.config.shared import weights_flag


def _organs(value: Any) -> list[str] | dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    names = readers.several(readers.text)(value)
    if len(names) == 1 and names[0].lstrip().startswith(("{", "[")):
        return json.loads(names[0])
    return [name.strip() for text in names for name in text.split(",") if name.strip()]


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(ScanConfig):
    run_dir: tuple[str, ...] = flag(
        (),
        readers.several(readers.path),
        "the --output_dir of a run of train, or a model file; for scans, several make an ensemble",
        nargs="+",
    )
    predictions: str | None = flag(
        None, readers.path, "in place of --run_dir, a folder with a mask for each scan of --input"
    )
    input: str | None = flag(
        None,
        readers.path,
        "labelled images: a folder of classes, a folder of domains or a manifest "
        "(default: the run's held-out domains); or labelled scans: a site, or a folder of sites",
    )
    output: str = flag("", readers.path, "a folder for the scores and the page", required=True)
    weights: str = weights_flag()
    data_dir: str | None = flag(None, readers.path, "where the run's own data is, if it has moved")
    group_by: str | None = flag(
        None, readers.text, "as for train; intervals resample whole groups (default: the run's)"
    )
    paired: bool = flag(
        False, readers.switch, "allow groups that the model trained on; results are labelled so"
    )
    copies: str = flag(
        "refuse",
        readers.one_of("refuse", "drop", "keep"),
        "what to do with images that the run has seen: refuse to score (default), drop them, or "
        "keep them and label the results so",
    )
    organs: Any = flag(
        None,
        _organs,
        "scans: the structures that the masks' ids 1, 2, ... stand for, or one JSON value like "
        "the hyperparameter organs",
        nargs="+",
        metavar="NAME",
    )
    missing_organs: str | None = flag(
        None,
        readers.one_of("auto", "unknown", "absent"),
        "scans: whether an organ that a case's labels lack is unknown or absent, as in train",
    )
    surface_tolerance_mm: float | None = flag(
        None, readers.number, "scans: for surface Dice (default: the run's, or 2)"
    )
    overwrite: bool = flag(False, readers.switch, "replace earlier results in --output")

    @property
    def output_folder(self) -> Path:
        return Path(self.output).expanduser()
