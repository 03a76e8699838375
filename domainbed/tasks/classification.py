"""DomainBed's protocol: a batch from each training domain, and accuracy on every split."""

import math
import tempfile
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from domainbed.algorithms.batch import Minibatches
from domainbed.core.distributed import world
from domainbed.core.files import cache_folder
from domainbed.core.seeds import seed_hash
from domainbed.datasets.augmentation import DRAWS_PER_IMAGE
from domainbed.datasets.base import to_pixels
from domainbed.datasets.sampling import Sampler
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.store import ImageStore
from domainbed.model_selection import Record, training_domain_validation, translated_validation
from domainbed.reports.curves import Curve
from domainbed.tasks.images import ImageTask
from domainbed.tasks.supervised import Setup
from munit import Translator

TRAINING_SPLIT_SAMPLE = 1024


@dataclass(frozen=True)
class _Scored:
    """Images whose accuracy is recorded."""

    store: ImageStore
    split: Split
    labels: np.ndarray


class ClassificationTask(ImageTask):
    def __init__(self, setup: Setup, data: SplitDataset, translator: Translator | None) -> None:
        rules = {"validation": training_domain_validation(data.train_envs)}
        if translator is not None:
            rules["translated"] = translated_validation(data.train_envs)
        super().__init__(setup, rules, data, translator)
        self.augments = data.dataset.AUGMENTED and self.hparams["data_augmentation"]

        batch_size, adapts = self.hparams["batch_size"], self.args["task"] == "domain_adaptation"
        self.samplers = [self._sampler(split) for split in data.training_splits]
        self.unlabeled_samplers = [
            Sampler(split, batch_size, self.seed) for split in data.uda_splits if adapts
        ]
        pixels = math.prod(data.dataset.input_shape[1:])
        self.pixels_per_step = len(self.samplers) * batch_size * pixels

        self.scored = self._plain_splits()
        if translator is not None:
            for key, split in zip(rules["translated"].keys, data.validation_splits, strict=True):
                self.scored[key] = self._translated(split, translator)

    def _sampler(self, split: Split) -> Sampler:
        balance = self.data.labels(split) if self.hparams["class_balanced"] else None
        return Sampler(split, self.hparams["batch_size"], self.seed, balance)

    def _plain_splits(self) -> dict[str, _Scored]:
        data = self.data
        sample = None if self.args["full_train_eval"] else TRAINING_SPLIT_SAMPLE
        splits = {f"env{k}_uda_acc": split for k, split in enumerate(data.uda_splits)}
        for env, (inside, out) in enumerate(zip(data.in_splits, data.out_splits, strict=True)):
            splits[f"env{env}_in_acc"] = inside if env in data.test_envs else inside.first(sample)
            splits[f"env{env}_out_acc"] = out
        return {
            key: _Scored(self.store, split, data.labels(split))
            for key, split in splits.items()
            if len(split)
        }

    def _translated(self, split: Split, translator: Translator) -> _Scored:
        """Validation images translated once, in styles that every run of the trial shares."""
        random = np.random.default_rng(seed_hash(self.data.trial_seed, "styles", split.env))
        styles = random.standard_normal((len(split), translator.style_dim), np.float32)
        shape = (len(split), *self.data.dataset[split.env].images.shape[1:])
        cache_folder().mkdir(parents=True, exist_ok=True)
        positions = Split(split.env, np.arange(len(split)))
        # A nameless file: bounded memory for any dataset, and nothing left after a kill.
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            file.truncate(math.prod(shape))
            for batch in world().share(self.store.batches(positions)):  # those this rank scores
                pixels = to_pixels(self.store.take([Split(split.env, split.items[batch.items])]))
                styled = translator.at_same_size(pixels, self.runtime.upload(styles[batch.items]))
                file.seek(batch.items[0] * math.prod(shape[1:]))
                file.write(
                    (styled * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy().tobytes()
                )
            file.flush()
            store = self.store_for({split.env: np.memmap(file, np.uint8, "r", shape=shape)})
        return _Scored(store, positions, self.data.labels(split))

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        unlabeled = [self.store.take([sampler.draw(step)]) for sampler in self.unlabeled_samplers]
        return *self.labelled_batch([sampler.draw(step) for sampler in self.samplers]), *unlabeled

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, list[Tensor] | None]:
        images, labels, *unlabeled = batch
        draws = None
        if self.augments:
            draws = world().rand(len(images), DRAWS_PER_IMAGE, device=images.device)
        count = len(self.samplers)
        by_domain = zip(self.inputs(images, draws).chunk(count), labels.chunk(count), strict=True)
        return list(by_domain), [self.inputs(images) for images in unlabeled] or None

    def scores(self, step: int) -> Record:
        steps_per_epoch = min(map(len, self.data.in_splits)) / self.hparams["batch_size"]
        return {"epoch": step / steps_per_epoch} | {
            key: float((self.predict_classes(scored.store, scored.split) == scored.labels).mean())
            for key, scored in self.scored.items()
        }

    def test_scores(self, record: Record) -> dict[str, dict[str, float]]:
        names = self.data.dataset.domain_names
        return {names[env]: {"acc": record[f"env{env}_in_acc"]} for env in self.data.test_envs}

    def curves(self) -> list[Curve]:
        names = self.data.dataset.domain_names
        return [
            Curve(key, rule.column, names[env], env)
            for rule in self.rules.values()
            for key, env in zip(rule.keys, self.data.train_envs, strict=False)
        ] + [Curve(f"env{env}_in_acc", "held out", names[env], env) for env in self.data.test_envs]
