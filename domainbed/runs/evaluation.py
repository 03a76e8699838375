"""A run of `evaluate`, for whichever kind of model it is given."""

from typing import Any

from domainbed import models
from domainbed.config import EvaluateConfig
from domainbed.core.errors import UserError, as_user_errors
from domainbed.engine.runtime import Runtime


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns what metrics.json holds."""
    with (
        as_user_errors(),
        Runtime.started(config.eager, config.deterministic, device=config.device) as runtime,
    ):
        model = runtime.place(models.load(config.run_dir, config.weights))
        if not isinstance(model, models.Classifier):
            raise UserError("evaluate scores classifiers, and this model segments")
        from domainbed.runs.classification.evaluation import evaluate_classifier

        return evaluate_classifier(model, config, runtime)
