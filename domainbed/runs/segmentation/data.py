"""The scans of a run: loaded, checked and split, and the settings that follow from them."""

from pathlib import Path
from typing import Any

from domainbed.config import TrainConfig
from domainbed.core.errors import UserError
from domainbed.datasets import Volumes, get_dataset_class
from domainbed.datasets.scans.planning import check_ids, plan
from domainbed.datasets.scans.splits import CasesByEnv, CaseSplits, flatten
from domainbed.hyperparameters import Hparams


class ScanData:
    def __init__(self, config: TrainConfig, hparams: Hparams) -> None:
        dataset = get_dataset_class(config.dataset)(config.data_root, config.held_out, hparams)
        assert isinstance(dataset, Volumes)
        self.dataset, self._config = dataset, config
        self.splits = CaseSplits(
            dataset.domains,
            config.held_out,
            config.trial_seed,
            config.holdout_fraction,
            config.uda_holdout_fraction,
        )
        self._check_splits(hparams)

        dataset.fingerprint()
        self.planned_hparams = plan(flatten(self.splits.training), hparams)
        for cases in dataset.domains:
            for case in cases:
                check_ids(case, hparams | self.planned_hparams)
        if config.target_supervised:
            self.splits.training |= self._labelled_adaptation_cases()

    def _check_splits(self, hparams: Hparams) -> None:
        validates = self._config.selection == "validation" or hparams.get("swad")
        if validates and not self.splits.validation:
            raise UserError(
                "there are too few source cases for validation; raise --holdout_fraction, or use "
                "--selection last"
            )
        if self._config.adapts and not self.splits.adaptation:
            raise UserError("adaptation has no unlabelled scans; raise --uda_holdout_fraction")

    def _labelled_adaptation_cases(self) -> CasesByEnv:
        labelled = {
            env: [case for case in cases if case.mask_path]
            for env, cases in self.splits.adaptation.items()
        }
        if not (self._config.uda_holdout_fraction and any(labelled.values())):
            raise UserError(
                "--target_supervised needs labelled target cases that are not scored; set them "
                "aside with --uda_holdout_fraction"
            )
        return {env: cases for env, cases in labelled.items() if cases}

    def notes(self) -> list[str]:
        """Sentences that belong beside the run's scores."""
        return []

    def summary(self) -> dict[str, Any]:
        return {}

    def description(self) -> dict[str, Any]:
        """Saved with the model."""
        return {}

    def save(self, folder: Path) -> None:
        """Write what the run's folder says about its data."""
