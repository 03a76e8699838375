"""Epochs over the official training split, and the official metrics."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from domainbed.algorithms import ERM, ModelBased
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.descent import optimizers_of, scale_learning_rates
from domainbed.core.files import write_text
from domainbed.core.seeds import seed_hash
from domainbed.datasets import wilds_package
from domainbed.datasets.base import to_pixels
from domainbed.datasets.sampling import EpochSampler, Sampler
from domainbed.datasets.splits import Split
from domainbed.model_selection import Record, Rule
from domainbed.reports.curves import Curve
from domainbed.reports.spreadsheets import write_csv
from domainbed.tasks.images import ImageTask
from domainbed.tasks.supervised import Setup
from mbdg_wilds.data import OfficialSplits
from mbdg_wilds.recipes import RECIPES
from mbdg_wilds.stain import StainJitter
from munit import Translator


def training_parts(data: OfficialSplits, algorithm: type) -> list[Split]:
    """The whole split for algorithms that ignore domains; otherwise one part for each domain."""
    train = data.whole("train")
    if algorithm is ERM or issubclass(algorithm, ModelBased):
        return [train]
    field = RECIPES[data.dataset.source.dataset_name].domain_field
    domains = data.dataset.metadata(train.env, field)
    return [Split(train.env, np.flatnonzero(domains == domain)) for domain in np.unique(domains)]


class WildsTask(ImageTask):
    data: OfficialSplits

    def __init__(self, setup: Setup, data: OfficialSplits, translator: Translator | None) -> None:
        self.recipe = RECIPES[setup.args["dataset"]]
        rule = Rule("OOD validation", "OOD validation", (f"val/{self.recipe.metric}",))
        super().__init__(setup, {"validation": rule}, data, translator)
        self.log_interval = self.args["log_interval"]
        self.jitter = StainJitter(self.args["stain_jitter"]).to(self.runtime.device)
        parts, size = training_parts(data, type(self.algorithm)), self.hparams["batch_size"]
        self.samplers: list[Sampler | EpochSampler] = [EpochSampler(parts[0], size, self.seed)]
        if len(parts) > 1:
            self.samplers = [Sampler(p, size, seed_hash(self.seed, k)) for k, p in enumerate(parts)]
        self.pixels_per_step = len(parts) * size * self.args["image_size"] ** 2

    def is_checkpoint(self, step: int) -> bool:
        return (step + 1) % self.checkpoint_freq == 0  # the end of an epoch

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        decay = np.array(self.args["lr_decay"] ** (step // self.checkpoint_freq), np.float32)
        drawn = [sampler.draw(step) for sampler in self.samplers]
        return *self.labelled_batch(drawn), self.runtime.upload(decay)

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, None]:
        images, labels, decay = batch
        if self.args["lr_decay"] != 1:
            for optimizer in optimizers_of(self.algorithm):
                scale_learning_rates(optimizer, decay)
        if self.jitter.strength:
            inputs = self.inputs.from_pixels(self.jitter(to_pixels(images)))
        else:
            inputs = self.inputs(images)
        count = len(self.samplers)
        return list(zip(inputs.chunk(count), labels.chunk(count), strict=True)), None

    def _predict(self, name: str) -> np.ndarray:
        return self.predict_classes(self.store, self.data.whole(name))

    def _metrics(self, name: str, predicted: np.ndarray) -> dict[str, float]:
        dataset = self.data.dataset
        return wilds_package.evaluate(
            dataset.source, dataset.indices[self.data.whole(name).env], predicted
        )

    def scores(self, step: int) -> Record:
        record: Record = {"epoch": step // self.checkpoint_freq}
        for name in ("id_val", "val"):
            metrics = self._metrics(name, self._predict(name))
            record |= {f"{name}/{metric}": metrics[metric] for metric in self._headline_metrics()}
        return record

    def _headline_metrics(self) -> list[str]:
        return list(dict.fromkeys([self.recipe.metric, "acc_avg"]))

    def describe(self, record: Record) -> dict[str, float]:
        return super().describe(record) | {"ID validation": record[f"id_val/{self.recipe.metric}"]}

    def test_scores(self, record: Record) -> dict[str, dict[str, float]]:
        return {}  # only the selected epoch meets the test set

    def curves(self) -> list[Curve]:
        return [
            Curve(f"{name}/{metric}", kind, metric, colour)
            for colour, metric in enumerate(self._headline_metrics())
            for name, kind in (("val", "OOD validation"), ("id_val", "validation"))
        ]

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        summary = super().finish(records, folder)
        self.load_selected(folder)
        dataset_name, results, rows = self.args["dataset"], {}, []
        (folder / dataset_name).mkdir(exist_ok=True)
        for name in (self.data.dataset.domain_names[env] for env in self.data.test_envs):
            predicted = self._predict(name)
            file = f"{dataset_name}_split:{name}_seed:{self.seed}_epoch:best_pred.csv"
            write_text(folder / dataset_name / file, "".join(f"{label}\n" for label in predicted))
            results[name] = self._metrics(name, predicted)
            rows += self._group_rows(name, predicted)
        write_csv(folder / "groups.csv", rows)
        return summary | {
            "epoch": summary["step"] // self.checkpoint_freq,
            "metric": self.recipe.metric,
            "test": {"test": results.pop("test")},
            "other_splits": results,
        }

    def _group_rows(self, name: str, predicted: np.ndarray) -> list[dict[str, Any]]:
        split, field, dataset = self.data.whole(name), self.recipe.group_field, self.data.dataset
        groups, right = dataset.metadata(split.env, field), predicted == self.data.labels(split)
        group_names = (dataset.source.metadata_map or {}).get(field)
        return [
            {
                "split": name,
                field: group_names[group] if group_names else group,
                "count": int((groups == group).sum()),
                "acc": right[groups == group].mean(),
            }
            for group in np.unique(groups)
        ]
