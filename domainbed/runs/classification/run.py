"""DomainBed's protocol: a batch from each training domain, and scores on every split."""

import math
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from torch import Tensor

from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.schedules import has_constant_rate
from domainbed.config import TrainConfig
from domainbed.core import catalog
from domainbed.core.metrics import ACCURACY, BALANCED_ACCURACY
from domainbed.datasets.sampling import Sampler
from domainbed.datasets.splits import Split
from domainbed.engine.runtime import Runtime
from domainbed.model_selection import (
    Record,
    mean,
    training_domain_validation,
    translated_validation,
)
from domainbed.models.backbone import own_side, weights_digest
from domainbed.models.starts import joined
from domainbed.reports.curves import Curve
from domainbed.runs.classification.images import ImageRun
from domainbed.runs.classification.plan import METRICS, check_splits, choose_metrics, scored_splits
from domainbed.runs.classification.scoring import (
    SCORERS,
    Scored,
    chance_level,
)
from domainbed.runs.classification.start import Start
from domainbed.runs.image_data import ImageData
from domainbed.runs.stored import StoredRun

_FROZEN_STEPS, _FROZEN_CHECKPOINT_FREQ = 501, 50


class ClassificationRun(ImageRun[TrainConfig]):
    FOLLOWS_PROTOCOL = True

    @classmethod
    def complete(cls, config: TrainConfig) -> TrainConfig:
        """A frozen backbone gets images of its own size, and its small head needs few steps."""
        hparams = dict(config.hparams)
        if not hparams["freeze_backbone"]:
            return config
        if "image_size" in hparams and "image_size" not in config.user_hparams:
            hparams["image_size"] = own_side(hparams)
        return replace(
            config,
            hparams=MappingProxyType(hparams),
            steps=config.steps or _FROZEN_STEPS,
            checkpoint_freq=config.checkpoint_freq or _FROZEN_CHECKPOINT_FREQ,
        )

    def __init__(self, config: TrainConfig, runtime: Runtime) -> None:
        super().__init__(config, runtime)
        config.refuse("is for segmentation", "target_supervised", "folds", "fold")
        self.steps, self.checkpoint_freq = config.schedule
        self.selection = str(config.selection)
        self.images = ImageData(config, self.hparams, config.uda_holdout_fraction)
        check_splits(self.images.splits, config)
        self.use_data(self.images.splits)

        # A benchmark's records and rules stay as its protocol has them.
        self._is_benchmark = bool(catalog.DOMAINS.get(self.args["dataset"]))
        self.metrics = choose_metrics(self.data, config.selection_metric, self._is_benchmark)
        envs, metric = self.data.train_envs, config.selection_metric
        self.rules = {"validation": training_domain_validation(envs, metric)}
        if self.translation:
            self.rules["translated"] = translated_validation(envs, metric)
        self._allow_more_steps()
        self.start_from = None
        if config.init_from:
            self.start_from = Start(config.init_from, self.data, config.paired)
        self.build_classifier(len(envs))
        if self.start_from:
            self.start_from.copy_into(self.algorithm, self.backbone_digest)

    def _allow_more_steps(self) -> None:
        """Where no step depends on how many will follow."""
        if has_constant_rate(self.hparams) and not self.hparams.get("swad"):
            self.keeps_checkpoint = not self.config.skip_model_save
            stored = StoredRun.read(self.config)
            if stored and stored.is_like(self.config) and stored.steps < self.steps:
                self.extension = {"steps": self.steps}

    def fingerprints(self) -> dict[str, Any]:
        start = self.start_from.digest if self.start_from else None
        return super().fingerprints() | {
            "splits_fingerprint": self.images.splits_fingerprint(),
            "the weights of init_from": start,
        }

    def start(self) -> Self:
        self._first_weights = weights_digest(self.algorithm.parameters())
        super().start()
        data, batch_size = self.data, self.hparams["batch_size"]
        self.samplers = [self._sampler(split) for split in data.training_splits]
        unlabeled = data.uda_splits if self.config.adapts else []
        self.unlabeled_samplers = [Sampler(split, batch_size, self.seed) for split in unlabeled]
        pixels = math.prod(data.dataset.input_shape[1:])
        self.pixels_per_step = len(self.samplers) * batch_size * pixels

        self.scored = {
            name: Scored(self.inputs.store, split, data.labels(split))
            for name, split in scored_splits(data, self.config.full_train_eval).items()
        }
        for split in data.validation_splits if self.translation else []:
            translated = Scored(*self.inputs.translated_validation(split), data.labels(split))
            self.scored[f"env{split.env}_out_translated"] = translated
        return self

    def _sampler(self, split: Split) -> Sampler:
        balance = self.data.labels(split) if self.hparams["class_balanced"] else None
        return Sampler(split, self.hparams["batch_size"], self.seed, balance)

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        store = self.inputs.store
        unlabeled = [store.take([sampler.draw(step)]) for sampler in self.unlabeled_samplers]
        return *self.labelled_batch([sampler.draw(step) for sampler in self.samplers]), *unlabeled

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, list[Tensor] | None]:
        stored, labels, *unlabeled = batch
        minibatches = self.minibatches(stored, labels, len(self.samplers))
        return minibatches, list(map(self.inputs.for_evaluation, unlabeled)) or None

    def scores(self, step: int) -> Record:
        steps_per_epoch = min(map(len, self.data.in_splits)) / self.hparams["batch_size"]
        record = {"epoch": step / steps_per_epoch}
        for name, (store, split, labels) in self.scored.items():
            logits = self.predict_logits(store, split)
            record |= {f"{name}_{own}": SCORERS[own](logits, labels) for own in self._scorers(name)}
        return record

    def _scorers(self, split_name: str) -> list[str]:
        """On a small validation split scores often tie, and the loss then decides."""
        breaks_ties = "_out" in split_name and not self._is_benchmark
        return [metric.name for metric in self.metrics] + (["loss"] if breaks_ties else [])

    def score_keys(self) -> list[str]:
        return [f"{name}_{own}" for name in self.scored for own in self._scorers(name)]

    def test_keys(self) -> dict[str, dict[str, str]]:
        names = self.dataset.domain_names
        return {
            names[env]: {metric.name: f"env{env}_in_{metric.name}" for metric in self.metrics}
            for env in self.data.test_envs
        }

    def validation_loss(self) -> float:
        suffix = "_translated" if self.selection == "translated" else ""
        parts = [self.scored[f"env{env}_out{suffix}"] for env in self.data.train_envs]
        return mean([SCORERS["loss"](self.predict_logits(*own[:2]), own.labels) for own in parts])

    def has_learned(self, record: Record) -> bool:
        names = [f"env{env}_in" for env in self.data.train_envs]
        is_balanced = f"{names[0]}_{BALANCED_ACCURACY.name}" in record
        metric = BALANCED_ACCURACY if is_balanced else ACCURACY
        # A domain of one class is predicted perfectly by a constant.
        names = [name for name in names if len(np.unique(self.scored[name].labels)) > 1]
        margins = [
            record[f"{name}_{metric.name}"] - chance_level(self.scored[name].labels, is_balanced)
            for name in names
        ]
        return not margins or bool(mean(margins) > 0)

    def curves(self) -> list[Curve]:
        names, metric = self.dataset.domain_names, self.metrics[0].name
        validation = [
            Curve(key, rule.column, names[env], env)
            for rule in self.rules.values()
            for key, env in zip(rule.keys, self.data.train_envs, strict=True)
        ]
        return validation + [
            Curve(f"env{env}_in_{metric}", "held out", names[env], env)
            for env in self.data.test_envs
        ]

    def save_inputs(self, folder: Path) -> None:
        super().save_inputs(folder)
        self.images.save(folder)

    def data_description(self) -> dict[str, Any]:
        description: dict[str, Any] = self.images.description() | {"start": self._first_weights}
        if self.start_from:
            description["seen"] = joined([description["seen"], self.start_from.seen])
        return description

    def notes(self) -> list[str]:
        return self.images.notes()

    def declaration(self) -> dict[str, Any]:
        declared = super().declaration() | self.images.summary()
        declared["conditions"]["init_from"] = bool(self.start_from)
        return declared

    def score_lines(self, summary: dict[str, Any]) -> list[str]:
        if not summary["test"]:
            return ["No domain was held out, so there is no score for a new one."]
        return [
            f"Held-out {METRICS[metric].title} on {name}: {score:.1%}{self.caveat(summary)}"
            for name, scores in summary["test"].items()
            for metric, score in scores.items()
        ]
