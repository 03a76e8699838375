"""Epochs over the official training split, and the official metrics."""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from domainbed.algorithms import ERM, ModelBased
from domainbed.algorithms.adversarial import DANN
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.descent import optimizers_of, scale_learning_rates
from domainbed.core.code_digest import steady_digests
from domainbed.core.distributed import world
from domainbed.core.errors import UserError, as_user_errors
from domainbed.core.files import write_text
from domainbed.core.metrics import Metric
from domainbed.core.seeds import seed_hash
from domainbed.core.transcript import transcript
from domainbed.datasets import wilds_package
from domainbed.datasets.sampling import EpochSampler, Sampler
from domainbed.datasets.splits import Split
from domainbed.engine.runtime import Runtime
from domainbed.hparams_registry import Declarations
from domainbed.hyperparameters import Hparams
from domainbed.model_selection import Record, Rule
from domainbed.models import MODEL_FILES
from domainbed.reports.curves import Curve
from domainbed.reports.spreadsheets import write_csv
from domainbed.runs.classification import scoring
from domainbed.runs.classification.images import ImageRun
from domainbed.translators import Translator
from domainbed.translators.stain import Stain
from mbdg_wilds.config import WildsConfig
from mbdg_wilds.dann import WildsDANN
from mbdg_wilds.data import OfficialSplits, load_dataset
from mbdg_wilds.randaugment import RandAugment
from mbdg_wilds.recipes import RECIPES, WITH_RANDAUGMENT
from mbdg_wilds.resolution import declared_hparams, munit_paths, resolve

_VALIDATION_SPLITS = {"val": "OOD validation", "id_val": "validation"}


def prepare_run(config: WildsConfig, runtime: Runtime) -> "WildsRun":
    return WildsRun(resolve(config), runtime)


def train(config: WildsConfig) -> dict[str, Any]:
    started = Runtime.started(config, config.dist_backend)
    second_copy = config.logging_root and transcript(Path(config.logging_root).expanduser())
    with as_user_errors(), steady_digests(), started as runtime:
        run = prepare_run(config, runtime)
        with second_copy or nullcontext():
            return run.obtain_translator() if config.translator_only else run.execute()


class WildsRun(ImageRun[WildsConfig]):
    QUICK_TRANSLATOR = "stain"

    data: OfficialSplits

    def __init__(self, config: WildsConfig, runtime: Runtime) -> None:
        super().__init__(config, runtime)
        if config.distributed and world().size == 1:
            raise UserError("--distributed needs several processes; start it with dist_launch.sh")
        self.recipe, self.log_interval = RECIPES[config.dataset], config.log_interval
        names = dict.fromkeys([self.recipe.metric, "acc_avg"])
        self.metrics = [Metric(name, name) for name in names]
        key = f"val/{self.recipe.metric}"
        self.rules = {"validation": Rule("OOD validation", "OOD validation", (key,))}

        self.use_data(OfficialSplits(load_dataset(config), config.trial_seed))
        if self.munit and config.delta_dim not in (None, self.munit.style_dim):
            raise UserError(f"--delta-dim differs from the config's {self.munit.style_dim}")
        if not config.translator_only:
            self._parts = self._training_parts()
            self._parts_per_batch = len(self._parts)
            if config.official_recipe:
                self._parts_per_batch = min(len(self._parts), self.recipe.domains_per_batch)
                if self.algorithm_class is DANN:
                    self.algorithm_class = WildsDANN
            self._plan_epochs()
            self.build_classifier(len(self._parts), self._parts_per_batch)

    def declared_hparams(self) -> Declarations:
        return declared_hparams(self.config, dict(self.config.hparams))

    def data_description(self) -> dict[str, Any]:
        return {"seen": self.data.seen}

    def munit_settings(self) -> Hparams:
        return self.config.user_hparams | munit_paths(self.config)

    def obtain_translator(self) -> dict[str, Any]:
        if not (self.munit and self.translation):
            raise UserError("this run needs no MUNIT translator")
        self.munit.refuse_days_of_work(self.QUICK_TRANSLATOR)
        self.translation.obtain()
        return self.translation.report()

    def _training_parts(self) -> list[Split]:
        """The whole split for algorithms that ignore domains; otherwise a part for each domain."""
        train = self.data.whole("train")
        if self.algorithm_class is ERM or issubclass(self.algorithm_class, ModelBased):
            return [train]
        domains = self.data.dataset.metadata(train.env, self.recipe.domain_field)
        return [Split(train.env, np.flatnonzero(domains == own)) for own in np.unique(domains)]

    def _plan_epochs(self) -> None:
        images, parts = len(self.data.whole("train")), self._parts_per_batch
        self.hparams["batch_size"] = self.args["batch_size"] * world().size // parts
        images_per_step = self.hparams["batch_size"] * parts
        if not 0 < images_per_step <= images:
            raise UserError(
                f"the global batch must hold from {parts} (one for each domain) to "
                f"{images} images (the training split)"
            )
        self.checkpoint_freq = images // images_per_step
        self.steps = self.args["n_epochs"] * self.checkpoint_freq
        self.pixels_per_step = images_per_step * self.args["image_size"] ** 2

    def augmentation(self) -> Translator | bool:
        if strength := self.config.stain_jitter:
            settings = {"stain_strength": strength, "stain_white": self.hparams["stain_white"]}
            return Stain(settings).to(self.runtime.device)
        if self.config.official_recipe and self.config.algorithm in WITH_RANDAUGMENT:
            return RandAugment().to(self.runtime.device)
        return False

    def start(self) -> Self:
        super().start()
        parts, size = self._parts, self.hparams["batch_size"]
        self.samplers: list[Sampler | EpochSampler] = [EpochSampler(parts[0], size, self.seed)]
        if len(parts) > 1:
            self.samplers = [Sampler(p, size, seed_hash(self.seed, k)) for k, p in enumerate(parts)]
        return self

    def is_checkpoint(self, step: int) -> bool:
        return (step + 1) % self.checkpoint_freq == 0  # the end of an epoch

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        decay = np.array(self.args["lr_decay"] ** (step // self.checkpoint_freq), np.float32)
        parts = self.parts_in_batch(step)
        drawn = [self.samplers[part].draw(step) for part in parts]
        return *self.labelled_batch(drawn), self.runtime.upload(decay), self.runtime.upload(parts)

    def parts_in_batch(self, step: int) -> np.ndarray:
        random = np.random.default_rng(seed_hash(self.seed, "domains", step))
        return np.sort(random.choice(len(self._parts), self._parts_per_batch, replace=False))

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, None]:
        stored, labels, decay, parts = batch
        if isinstance(self.algorithm, WildsDANN):
            self.algorithm.batch_domains[: len(parts)] = parts
        if self.config.lr_decay != 1:
            for optimizer in optimizers_of(self.algorithm):
                scale_learning_rates(optimizer, decay)
        return self.minibatches(stored, labels, len(parts)), None

    def _logits(self, name: str) -> Tensor:
        return self.predict_logits(self.inputs.store, self.data.whole(name))

    def _official_metrics(self, name: str, predicted: np.ndarray) -> dict[str, float]:
        dataset = self.data.dataset
        indices = dataset.indices[self.data.whole(name).env]
        return wilds_package.evaluate(dataset.source, indices, predicted)

    def scores(self, step: int) -> Record:
        record: Record = {"epoch": step // self.checkpoint_freq}
        for name in _VALIDATION_SPLITS:
            scores = self._official_metrics(name, self._logits(name).argmax(1).numpy())
            record |= {f"{name}/{metric.name}": scores[metric.name] for metric in self.metrics}
        return record

    def score_keys(self) -> list[str]:
        return [curve.key for curve in self.curves()]

    def test_keys(self) -> dict[str, dict[str, str]]:
        return {}  # only the selected epoch meets the test set

    def validation_loss(self) -> float:
        return scoring.loss(self._logits("val"), self.data.labels(self.data.whole("val")))

    def has_learned(self, record: Record) -> bool:
        labels = self.data.labels(self.data.whole("id_val"))
        return bool(record["id_val/acc_avg"] > scoring.chance_level(labels, is_balanced=False))

    def describe(self, record: Record) -> dict[str, float]:
        return super().describe(record) | {"ID validation": record[f"id_val/{self.recipe.metric}"]}

    def curves(self) -> list[Curve]:
        return [
            Curve(f"{name}/{metric.name}", kind, metric.name, colour)
            for colour, metric in enumerate(self.metrics)
            for name, kind in _VALIDATION_SPLITS.items()
        ]

    def needs_model(self, name: str) -> bool:
        return name == MODEL_FILES["selected"]

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        summary = super().finish(records, folder)
        self.load_selected(folder)
        dataset_name, results, rows = self.config.dataset, {}, []
        (folder / dataset_name).mkdir(exist_ok=True)
        for name in (self.dataset.domain_names[env] for env in self.data.test_envs):
            predicted = self._logits(name).argmax(1).numpy()
            seed = self.config.trial_seed
            file = f"{dataset_name}_split:{name}_seed:{seed}_epoch:best_pred.csv"
            write_text(folder / dataset_name / file, "".join(f"{label}\n" for label in predicted))
            results[name] = self._official_metrics(name, predicted)
            rows += self.data.group_rows(name, self.recipe.group_field, predicted)
        write_csv(folder / "groups.csv", rows)
        return summary | {
            "epoch": summary["step"] // self.checkpoint_freq,
            "test": {"test": results.pop("test")},
            "other_splits": results,
            "synthetic": self.config.stand_in,
            "split_scheme": self.config.split_scheme,
            "replay": shlex.split(self.config.command(output_dir="replay"))[1:],
        }

    def print_plan(self) -> None:
        config = self.config
        data = f"a synthetic stand-in for {config.dataset}" if config.stand_in else config.dataset
        print(
            f"{self.title} on {data} ({world().size} x {self.runtime.device.type}): "
            f"{config.n_epochs} epoch(s) of {self.checkpoint_freq} steps"
        )
        if len(self._parts) > 1:
            print(
                f"A batch holds {self.hparams['batch_size']} images from each of "
                f"{self._parts_per_batch} of the {len(self._parts)} {self.recipe.domain_field}s"
            )

    def score_lines(self, summary: dict[str, Any]) -> list[str]:
        metric = summary["metric"]
        test_set = "synthetic OOD test set" if summary["synthetic"] else "OOD test set"
        score = f"{summary['test']['test'][metric]:.1%}{self.caveat(summary)}"
        return [f"Epoch {summary['epoch']}, {metric} on the {test_set}: {score}"]
