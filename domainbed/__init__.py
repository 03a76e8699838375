"""Domain generalization under DomainBed's protocol.

Each command is also a function here. It takes the flags' names as keywords, with Python values, and
raises `UserError` for bad input. Importing this does not import torch.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from domainbed import config
from domainbed.core.errors import UserError as UserError
from domainbed.core.version import __version__ as __version__

if TYPE_CHECKING:
    from domainbed.models import Classifier
    from domainbed.models.segmenter import Segmenter


def train(**flags: Any) -> dict[str, Any]:
    """Train or resume a run, and return what its `summary.json` holds.

    `algorithm` and `dataset` may be classes, and the hyperparameter `translator` a function.
    """
    from domainbed import runs

    return runs.train(config.TrainConfig.from_values(flags))


def train_munit(**flags: Any) -> dict[str, Any]:
    """Train a MUNIT translator, and return its measures and the `path` of its model."""
    from domainbed.runs.munit import command

    return command.train_munit(config.MunitConfig.from_values(flags))


def predict(**flags: Any) -> None:
    """Write masks for scans, or a table of classes for images."""
    from domainbed.evaluation import prediction

    prediction.predict(config.PredictConfig.from_values(flags))


def evaluate(**flags: Any) -> dict[str, Any]:
    """Score a model on labelled data, and return what the `metrics.json` that it writes holds."""
    from domainbed.runs import evaluation

    return evaluation.evaluate(config.EvaluateConfig.from_values(flags))


def average(**flags: Any) -> dict[str, Any]:
    """Average the weights of runs that share a start, and return the `path` of the model."""
    from domainbed.config.average import AverageConfig
    from domainbed.runs.averaging import average_runs

    return average_runs(AverageConfig.from_values(flags))


def load(run_dir: str | Path, weights: str = "selected") -> "Classifier | Segmenter":
    """A run's `selected` or `last` model, with its preprocessing and class names."""
    from domainbed import models

    return models.load(run_dir, weights)


def sweep(**flags: Any) -> list[dict[str, Any]]:
    """Launch a sweep without asking first, and return each job's folder, state, cause and flags.

    `command` may also be `status` or `delete_incomplete`. A failed job raises no error.
    """
    from domainbed.sweeping import commands

    return commands.sweep_from_python(flags)


def compare(**flags: Any) -> dict[str, Any] | None:
    """Compare methods on your data without asking first, and return what `comparison.json` holds.

    It returns None if the launcher has left the jobs to run elsewhere.
    """
    from domainbed.config.compare import CompareConfig
    from domainbed.sweeping.comparing import command

    return command.compare(CompareConfig.from_values(flags | {"skip_confirmation": True}))


def collect_results(**flags: Any) -> list[dict[str, Any]]:
    """Print and write the tables, and return their cells as the rows of `--format csv`."""
    from domainbed.config.sweep import CollectConfig
    from domainbed.sweeping import collecting

    return collecting.collect_results(CollectConfig.from_values(flags))
