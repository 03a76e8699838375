"""`evaluate` for scans: a model's contours, or another tool's, against a site's labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from domainbed.config import EvaluateConfig
from domainbed.core.errors import UserError
from domainbed.core.files import refuse_to_replace, write_json
from domainbed.core.text import first_few
from domainbed.datasets import Volumes
from domainbed.datasets.scans.cases import Case
from domainbed.evaluation import site_scores
from domainbed.evaluation.ensemble import Ensemble, make_ensemble
from domainbed.evaluation.scan_scores import describe_scores, summarise_cases
from domainbed.hparams_registry import default_values
from domainbed.hyperparameters import Hparams
from domainbed.reports.spreadsheets import write_csv

_SETTINGS = ("organs", "missing_organs", "npy_spacing", "surface_tolerance_mm")


def evaluate_scans(models: Sequence[object], config: EvaluateConfig) -> dict[str, Any]:
    """With no models, the masks in --predictions are scored."""
    config.refuse("is for classifiers; give scans as --input", "data_dir", "paired")
    config.refuse("is for classifiers", "pixel_range")
    if config.input is None:
        raise UserError("give --input, the folder of a site with its images and labels")
    for name in ("cases.csv", "metrics.json"):
        refuse_to_replace(config.output_folder / name, [], config.overwrite)
    model = make_ensemble(models, config.mirror) if models else None
    given = _given_hparams(config)
    defaults = model.hparams if model else default_values(Volumes.HPARAMS)
    hparams = defaults | given
    source = Path(config.input).expanduser()
    cases = site_scores.labelled_cases(source, hparams["npy_spacing"], config.group_by)

    notes: list[str] = []
    if model:
        cases, notes = _new_cases(model, cases, config.copies)
        rows = site_scores.score_model(model, cases, given)
    else:
        rows = site_scores.score_masks(Path(str(config.predictions)).expanduser(), cases, hparams)
    domains = {
        name: summarise_cases([row for row in rows if row["domain"] == name])
        for name in dict.fromkeys(case.site.name for case in cases)
    }
    metrics = {
        "domains": domains,
        "surface_tolerance_mm": hparams["surface_tolerance_mm"],
        "notes": notes,
    }
    config.output_folder.mkdir(parents=True, exist_ok=True)
    write_csv(config.output_folder / "cases.csv", rows)
    write_json(config.output_folder / "metrics.json", metrics)
    for name, summary in domains.items():
        print(*describe_scores(f"{name}, {summary['cases']} case(s)", summary), sep="\n")
    print(*notes, f"Each case is in {config.output_folder / 'cases.csv'}", sep="\n")
    return metrics


def _given_hparams(config: EvaluateConfig) -> Hparams:
    values = {name: getattr(config, name) for name in _SETTINGS if name in config.given}
    return {
        name: Volumes.HPARAMS[name].checked(name, list(own) if isinstance(own, tuple) else own)
        for name, own in values.items()
    }


def _new_cases(model: Ensemble, cases: list[Case], copies: str) -> tuple[list[Case], list[str]]:
    """The cases to score, and what a reader of the scores must know about them."""

    def recorded_as(use: str) -> list[Case]:
        digests = {digest for own in model.training_ranges for digest in own[use]}
        return [case for case in cases if case.survey["voxels_digest"] in digests]

    notes, seen = [], recorded_as("labelled_scans")
    if len(model.training_ranges) < len(model.members):
        notes.append("NOT CHECKED: this model does not record the scans that it was trained on.")
    if seen and (copies == "refuse" or (copies == "drop" and len(seen) == len(cases))):
        raise UserError(
            f"the run trained or validated on {len(seen)} of these {len(cases)} scans: "
            f"{first_few([str(case.image_path) for case in seen])}. Pass --copies drop to leave "
            "them out, or --copies keep to score them"
        )
    if seen:
        fate = "are left out" if copies == "drop" else "are among the scored"
        notes.append(f"{len(seen)} scan(s) that the run trained or validated on {fate}.")
    if copies == "drop":
        left_out = set(seen)
        cases = [case for case in cases if case not in left_out]
    if adapted := recorded_as("unlabelled_scans"):
        notes.append(
            f"Transductive: {len(adapted)} scan(s) were seen, without labels, in training."
        )
    return cases, notes
