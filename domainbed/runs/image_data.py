"""The images of a run: loaded, checked and split."""

from functools import cached_property
from pathlib import Path
from typing import Any

from domainbed.config import DataConfig
from domainbed.core.errors import UserError
from domainbed.core.files import short_digest
from domainbed.datasets import MultipleDomainDataset, get_dataset_class
from domainbed.datasets.outside import adopt
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.runtime import seed_generators
from domainbed.evaluation.novelty import seen_by
from domainbed.hyperparameters import Hparams
from domainbed.reports.spreadsheets import write_csv


class ImageData:
    def __init__(self, config: DataConfig, hparams: Hparams, uda_fraction: float = 0) -> None:
        # From the trial, so that every algorithm in a sweep meets the same digits.
        seed_generators(config.trial_seed)
        dataset = get_dataset_class(config.dataset)(str(config.data_root), config.held_out, hparams)
        assert isinstance(dataset, MultipleDomainDataset)
        adopt(dataset)
        self.splits = SplitDataset(
            dataset,
            config.held_out,
            config.trial_seed,
            config.holdout_fraction,
            uda_fraction,
            group_by=config.group_by,
            paired=config.paired,
            copies=config.copies,
        )
        if dataset.HAS_OWN_FILES:
            self._check_splits(config.holdout_fraction)

    def _check_splits(self, holdout_fraction: float) -> None:
        """For the faults that groups and copies cause."""
        data = self.splits
        for env, members in enumerate(data.members):
            if not len(usable := data.separation.usable[env]):
                raise UserError(f"every image of {members.domain} is a copy of a held-out one")
            could_validate = env in data.train_envs and int(len(usable) * holdout_fraction) > 0
            if not len(data.in_splits[env]) or (could_validate and not len(data.out_splits[env])):
                raise UserError(
                    f"the domain {members.domain} cannot be split: its images belong to too few "
                    "groups, or are copies of each other; add data, or choose another --group_by"
                )

    def splits_fingerprint(self) -> str:
        """An edit to a manifest's groups changes this, and leaves the data's fingerprint alone."""
        splits = [*self.splits.in_splits, *self.splits.out_splits, *self.splits.uda_splits]
        return short_digest(repr([split.items.tolist() for split in splits]).encode())

    def notes(self) -> list[str]:
        """Sentences that belong beside the run's scores."""
        return self.splits.notes()

    def description(self) -> dict[str, Any]:
        """Saved with the model."""
        return self._description

    @cached_property
    def _description(self) -> dict[str, Any]:
        return {"pixel_range": self.splits.dataset.pixel_range, "seen": seen_by(self.splits)}

    def summary(self) -> dict[str, Any]:
        return self.splits.separation.summary()

    def save(self, folder: Path) -> None:
        """Write what the run's folder says about its data."""
        if self.splits.dataset.HAS_OWN_FILES:
            write_csv(folder / "splits.csv", self.splits.rows())
