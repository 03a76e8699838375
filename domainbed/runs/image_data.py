"""The images of a run: loaded, checked and split."""

from pathlib import Path
from typing import Any

from domainbed.config import DataConfig
from domainbed.datasets import MultipleDomainDataset, get_dataset_class
from domainbed.datasets.outside import adopt
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.runtime import seed_generators
from domainbed.hyperparameters import Hparams


class ImageData:
    def __init__(self, config: DataConfig, hparams: Hparams, uda_fraction: float = 0) -> None:
        # From the trial, so that every algorithm in a sweep meets the same digits.
        seed_generators(config.trial_seed)
        dataset = get_dataset_class(config.dataset)(str(config.data_root), config.held_out, hparams)
        assert isinstance(dataset, MultipleDomainDataset)
        adopt(dataset)
        self.splits = SplitDataset(
            dataset, config.held_out, config.trial_seed, config.holdout_fraction, uda_fraction
        )

    def notes(self) -> list[str]:
        """Sentences that belong beside the run's scores."""
        return []

    def description(self) -> dict[str, Any]:
        """Saved with the model."""
        return {}

    def summary(self) -> dict[str, Any]:
        return {}

    def save(self, folder: Path) -> None:
        """Write what the run's folder says about its data."""
