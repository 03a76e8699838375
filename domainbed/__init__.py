"""Domain generalization under DomainBed's protocol. Importing this does not import torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from domainbed.core.version import __version__ as __version__

if TYPE_CHECKING:
    from domainbed.models import Classifier
    from domainbed.models.segmenter import Segmenter


def load(run_dir: str | Path, weights: str = "selected") -> "Classifier | Segmenter":
    """A run's `selected` or `last` model, with its preprocessing and class names."""
    from domainbed import models

    return models.load(run_dir, weights)
