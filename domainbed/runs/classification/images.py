"""What runs that classify images share: their inputs, the translator, and predicting a split."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.on_features import check_works_on_features
from domainbed.algorithms.primal_dual import Translating
from domainbed.core.catalog import PROVENANCE_UNKNOWN
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.plugins import is_outside
from domainbed.datasets.outside import require_pixels
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.memory import require_room
from domainbed.engine.store import ImageStore
from domainbed.hyperparameters import Hparams
from domainbed.models.backbone import FrozenBackbone
from domainbed.networks import FeatureNetwork, backbone_name
from domainbed.runs.base import AnyRunConfig, Run
from domainbed.runs.classification.features import FeatureInputs
from domainbed.runs.classification.inputs import Inputs, PixelInputs
from domainbed.runs.classification.views import CachedViewInputs
from domainbed.runs.munit.run import probe_pixels
from domainbed.runs.munit.source import MunitSource
from domainbed.runs.translation import RunTranslator
from domainbed.translators import Context, Translator, as_list
from domainbed.translators.munit import Munit

_SHEET_IMAGES = 12


class ImageRun(Run[AnyRunConfig]):
    QUICK_TRANSLATOR: ClassVar[str | list[str]] = "colour"  # proposed where MUNIT takes days

    data: SplitDataset
    inputs: Inputs
    munit: MunitSource | None = None
    backbone: FrozenBackbone | None = None
    feature_inputs: Callable[..., Inputs] = FeatureInputs

    def use_data(self, data: SplitDataset) -> None:
        """Also finds and tries the translator, if the hyperparameters name one."""
        self.data, self.dataset = data, data.dataset
        hparams = dict(self.config.hparams)
        if "translator" not in hparams:
            return
        require_pixels(data.dataset)
        if Munit.NAME in as_list(hparams["translator"]):
            self.munit = MunitSource(data, self.config, self.munit_settings(), self.runtime)
            self.hparams["mbdg_model_path"] = str(self.munit.model_path)
            self.hparams["mbdg_config_path"] = str(self.munit.config_path)
        context = Context(hparams, data.dataset.input_shape, True, partial(probe_pixels, data))
        samples = probe_pixels(data, _SHEET_IMAGES)
        self.translation = RunTranslator(context, samples, self.runtime, self.munit)

    def munit_settings(self) -> Hparams:
        """The hyperparameters that the user chose, among which may be a MUNIT's paths."""
        return self.config.user_hparams

    def build_classifier(self, num_domains: int, domains_per_step: int | None = None) -> None:
        self._domains_per_step = domains_per_step or num_domains
        dataset = self.data.dataset
        shape = dataset.input_shape
        if self.hparams["freeze_backbone"]:
            require_pixels(dataset, "a frozen backbone")
            check_works_on_features(self.algorithm_class, self.hparams)
            self.backbone = FrozenBackbone(shape, self.hparams)
            shape = (self.backbone.width,)
        elif self.views and self._is_outside_and_translates:
            raise UserError(
                f"{self.title} may translate any images, so it needs them fresh: leave "
                "translated_views out"
            )
        self.build(shape, dataset.num_classes, num_domains)
        if self.munit and not self.folder.is_done():
            self.munit.refuse_days_of_work(self.QUICK_TRANSLATOR)

    @property
    def views(self) -> int:
        """How many translations of each training image are cached."""
        return self.hparams.get("translated_views", 0) if self.trains_on_translations else 0

    @property
    def _is_outside_and_translates(self) -> bool:
        return is_outside(self.algorithm_class) and issubclass(self.algorithm_class, Translating)

    def fingerprints(self) -> dict[str, Any]:
        return super().fingerprints() | {"frozen weights": self.backbone_digest}

    @property
    def backbone_digest(self) -> str | None:
        return self.backbone.digest if self.backbone else None

    def augmentation(self) -> Translator | bool:
        """True for DomainBed's, or a translator that every training image goes through."""
        return self.data.dataset.AUGMENTED and self.hparams["data_augmentation"]

    def _require_room(self) -> None:
        size = self.hparams["batch_size"] // world().size
        unlabeled = len(self.data.uda_splits) if self.args.get("task") == "domain_adaptation" else 0
        sizes, shape = [size] * self._domains_per_step, self.data.dataset.input_shape
        require_room(self.algorithm, self.runtime, shape, sizes, [size] * unlabeled)

    def start(self) -> Self:
        if not self.backbone:
            self._require_room()
        super().start()
        translator = self.translation.translator if self.translation else None
        self.inputs = self.make_inputs(translator)
        if isinstance(self.algorithm, Translating):
            self.algorithm.use_translator(self.inputs.translate)
        return self

    def make_inputs(self, translator: Translator | None) -> Inputs:
        if self.backbone:
            return self.feature_inputs(
                self.data, self.runtime, self.make_store, self.backbone, translator, self.views
            )
        channels_last = self.runtime.uses_channels_last(self.algorithm)
        kind = partial(CachedViewInputs, self.views) if self.views else PixelInputs
        return kind(
            self.data, self.runtime, self.make_store, channels_last, translator, self.augmentation()
        )

    def make_store(self, by_env: dict[int, np.ndarray]) -> ImageStore:
        return ImageStore(by_env, self.runtime, self.algorithm.prediction_batch_size)

    def labelled_batch(self, drawn: list[Split]) -> tuple[Tensor, Tensor]:
        labels = np.concatenate([self.data.labels(split) for split in drawn])
        return self.inputs.training_batch(drawn), self.runtime.upload(labels)

    def minibatches(self, stored: Tensor, labels: Tensor, count: int) -> Minibatches:
        """A labelled batch as `count` equal parts, ready to train on."""
        inputs = self.inputs.for_training(stored, self.hparams["translated_fraction"])
        return list(zip(inputs.chunk(count), labels.chunk(count), strict=True))

    def modules_to_compile(self) -> list[nn.Module]:
        featurizers = [m for m in self.algorithm.modules() if isinstance(m, FeatureNetwork)]
        return [*self.inputs.modules_to_compile(), *featurizers]

    def predict_logits(self, store: ImageStore, split: Split) -> Tensor:
        def predict(batch: Split) -> Tensor:
            return self.algorithm.predict(self.inputs.for_evaluation(store.take([batch])))

        return torch.cat(world().map(store.batches(split), predict)).cpu()

    def model_description(self) -> dict[str, Any]:
        dataset = self.data.dataset
        return super().model_description() | {
            "class_names": dataset.class_names,
            "input_range": dataset.input_range,
            "takes_pixels": dataset.holds_pixels,
            "frozen_backbone": self.backbone.description() if self.backbone else None,
            **self.data_description(),
        }

    def data_description(self) -> dict[str, Any]:
        """What a model file says about how its images were read, and which it saw."""
        return {}

    def declaration(self) -> dict[str, Any]:
        dataset, declared = self.data.dataset, super().declaration()
        backbone = backbone_name(dataset.input_shape, self.hparams)
        declared["conditions"]["backbone"] = backbone
        return declared | {"backbone": backbone, "classes": dataset.class_names}

    def caveat(self, summary: dict[str, Any]) -> str:
        """What follows each held-out score."""
        is_unknown = (summary["translator"] or {}).get("provenance") == PROVENANCE_UNKNOWN
        return f" (translator's {PROVENANCE_UNKNOWN})" if is_unknown else ""
