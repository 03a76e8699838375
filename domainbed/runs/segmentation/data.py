"""The scans of a run: loaded, checked and split, and the settings that follow from them."""

from pathlib import Path
from typing import Any

from domainbed.config import TrainConfig
from domainbed.core.errors import UserError
from domainbed.datasets import Volumes, get_dataset_class
from domainbed.datasets.scans.planning import check_domain, plan, plan_organs, require_examples
from domainbed.datasets.scans.splits import CasesByEnv, CaseSplits, flatten
from domainbed.datasets.scans.training_range import training_range
from domainbed.hyperparameters import Hparams
from domainbed.reports.spreadsheets import write_csv


class ScanData:
    def __init__(self, config: TrainConfig, hparams: Hparams) -> None:
        dataset = get_dataset_class(config.dataset)(config.data_root, config.held_out, hparams)
        assert isinstance(dataset, Volumes)
        self.dataset, self._config = dataset, config
        dataset.fingerprint()  # finds faulty files first, and shows its progress
        self.splits = CaseSplits(
            dataset.domains,
            config.held_out,
            config.trial_seed,
            config.holdout_fraction,
            config.uda_holdout_fraction,
            group_by=config.group_by,
            paired=config.paired,
            copies=config.copies,
            folds=config.folds,
            fold=config.fold,
        )
        self.planned_hparams = self._plan(hparams)
        for cases in dataset.domains:
            check_domain(cases, hparams | self.planned_hparams)
        self._check_splits(hparams)
        if config.target_supervised:
            self.splits.training |= self._labelled_adaptation_cases()

    def _plan(self, hparams: Hparams) -> Hparams:
        """Organs come from all source cases, so that every trial and fold has the same."""
        in_use = {*flatten(self.splits.training), *flatten(self.splits.validation)}
        sources = [case for cases in self.dataset.domains for case in cases if case in in_use]
        if not self.splits.training:
            raise UserError("no source scan is left to train on; check --test_envs")
        with_organs = hparams | plan_organs(sources, hparams)
        require_examples(flatten(self.splits.training), with_organs)
        self.splits.keep_sources(lambda case: bool(case.known(with_organs).any()))
        return plan(flatten(self.splits.training), with_organs)

    def _check_splits(self, hparams: Hparams) -> None:
        validates = self._config.selection == "validation" or hparams.get("swad")
        if validates and not self.splits.validation:
            raise UserError(
                "there are too few source patients for validation; raise --holdout_fraction, or "
                "use --selection last"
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
        return self.splits.separation.notes()

    def summary(self) -> dict[str, Any]:
        return self.splits.separation.summary()

    def description(self) -> dict[str, Any]:
        """Saved with the model."""
        return {"training_range": training_range(self.splits, self._config.adapts)}

    def save(self, folder: Path) -> None:
        """Write what the run's folder says about its data."""
        if self.dataset.NEEDS_DATA_DIR:
            write_csv(folder / "splits.csv", self.splits.rows(self._config.adapts))
