"""A run of `predict`: contours for scans, or a table of classes for images."""

from pathlib import Path

from domainbed import models
from domainbed.config import PredictConfig
from domainbed.core.errors import UserError, as_user_errors
from domainbed.engine.runtime import Runtime
from domainbed.evaluation.classes import write_classes


def predict(config: PredictConfig) -> None:
    with (
        as_user_errors(),
        Runtime.started(config) as runtime,
    ):
        _predict(config, runtime)


def _predict(config: PredictConfig, runtime: Runtime) -> None:
    if not (source := Path(config.input).expanduser()).exists():
        raise UserError(f"{source} does not exist")
    members = [runtime.place(models.load(run, config.weights)) for run in config.run_dir]
    if len(members) == 1 and isinstance(members[0], models.Classifier):
        config.refuse("is for scans", "format", "mirror", "npy_spacing")
        write_classes(members[0], config, runtime)
        return

    config.refuse("is for classifiers", "pixel_range")
    # Only scans need SimpleITK.
    from domainbed.evaluation.ensemble import make_ensemble
    from domainbed.evaluation.masks import write_masks

    write_masks(make_ensemble(members, config.mirror), config)
