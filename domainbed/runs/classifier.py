"""A classifier's run."""

import argparse
from abc import abstractmethod
from typing import Any

from domainbed.algorithms import ModelBased
from domainbed.core.catalog import PROVENANCE_UNKNOWN
from domainbed.core.errors import UserError
from domainbed.datasets.outside import require_pixels
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.task import Schedule
from domainbed.hyperparameters import Hparams
from domainbed.networks import backbone_name
from domainbed.runs.base import Run
from domainbed.runs.flags import load_images, read_hparams, read_schedule
from domainbed.runs.munit.supply import TranslatorSupply
from domainbed.tasks.classification import ClassificationTask
from domainbed.tasks.supervised import Setup
from domainbed.tasks.swad import SwadTask
from munit import Translator


class ImageRun(Run):
    """What the WILDS trainer shares with `train`."""

    data: SplitDataset
    PLACES = Run.PLACES | {"mbdg_model_path", "mbdg_config_path"}

    def find_translator(self, typed: Hparams | None) -> None:
        """`typed` holds the user's hyperparameters, or is None if no translator is needed."""
        if typed is not None:
            require_pixels(self.data.dataset)
        self.supply = None if typed is None else TranslatorSupply(self.data, typed, self.runtime)
        if self.supply:
            self.hparams["mbdg_model_path"] = str(self.supply.model_path)
            self.hparams["mbdg_config_path"] = str(self.supply.config_path)

    def build_classifier(self, num_domains: int, schedule: Schedule) -> None:
        shape, classes = self.data.dataset.input_shape, self.data.dataset.num_classes
        self.build(
            shape, classes, num_domains, schedule, translator=self.supply and self.supply.key
        )

    def classifier_setup(self, provenance: dict[str, Any]) -> tuple[Setup, Translator | None]:
        """This trains the default translator first, if the cache lacks it."""
        dataset = self.data.dataset
        translator, report = self.supply.obtain() if self.supply else (None, None)
        provenance = (
            {"metric": "acc"}
            | provenance
            | {
                "backbone": backbone_name(dataset.input_shape, self.hparams),
                "classes": dataset.class_names,
                "translator": report,
            }
        )
        description: dict[str, Any] = {
            "class_names": dataset.class_names,
            "input_range": dataset.input_range,
        }
        description |= {} if dataset.holds_pixels else {"takes_pixels": False}
        return self.setup(description, provenance), translator

    def fixed_inputs(self) -> dict[str, Any]:
        return super().fixed_inputs() | ({"translator": self.supply.source} if self.supply else {})

    @abstractmethod
    def score_lines(self, summary: dict[str, Any]) -> list[str]: ...

    def print_scores(self, summary: dict[str, Any]) -> None:
        unknown = (
            summary["translator"] and summary["translator"]["provenance"] == PROVENANCE_UNKNOWN
        )
        for line in self.score_lines(summary):
            print(f"{line} (translator's {PROVENANCE_UNKNOWN})" if unknown else line)


class ClassifierRun(ImageRun):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        if args.target_supervised:
            raise UserError("--target_supervised is for segmentation")
        translates = (
            issubclass(self.algorithm_class, ModelBased)
            or args.translated_validation
            or args.selection == "translated"
        )
        self.hparams, typed = read_hparams(args, translates)
        self.data = load_images(args, self.hparams, args.uda_holdout_fraction)
        self.dataset = self.data.dataset
        self._check_splits()
        self.find_translator(typed if translates else None)
        self.averages = self.hparams.get("swad", False)
        self.build_classifier(len(self.data.train_envs), read_schedule(args, self.averages))

    def _check_splits(self) -> None:
        for split in self.data.validation_splits:
            if not len(split):
                raise UserError(
                    f"the training domain {self.dataset.domain_names[split.env]} has too few "
                    "images for a validation split; add images or raise --holdout_fraction"
                )
        if self.args.task == "domain_adaptation" and not self.data.uda_splits:
            raise UserError("adaptation has no unlabelled images; raise --uda_holdout_fraction")

    def task(self) -> ClassificationTask:
        setup, translator = self.classifier_setup({})
        return (SwadTask if self.averages else ClassificationTask)(setup, self.data, translator)

    def score_lines(self, summary: dict[str, Any]) -> list[str]:
        scores = summary["test"].items()
        return [f"Held-out accuracy on {name}: {score['acc']:.1%}" for name, score in scores]
