"""A run of `evaluate`, for whichever kind of model it is given."""

from typing import Any

from domainbed import models
from domainbed.config import EvaluateConfig
from domainbed.core.errors import UserError, as_user_errors
from domainbed.engine.runtime import Runtime

_FOR_SCANS = ("organs", "missing_organs", "surface_tolerance_mm", "npy_spacing", "mirror")


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns what metrics.json holds."""
    if bool(config.run_dir) == bool(config.predictions):
        raise UserError("give either --run_dir, to score a model, or --predictions, to score masks")
    with (
        as_user_errors(),
        Runtime.started(config) as runtime,
    ):
        members = [runtime.place(models.load(run, config.weights)) for run in config.run_dir]
        if len(members) == 1 and isinstance(members[0], models.Classifier):
            from domainbed.runs.classification.evaluation import evaluate_classifier

            config.refuse("is for scans", *_FOR_SCANS)
            return evaluate_classifier(members[0], config, runtime)

        from domainbed.runs.segmentation.evaluation import evaluate_scans

        return evaluate_scans(members, config)
