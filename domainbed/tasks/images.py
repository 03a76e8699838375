"""What tasks that classify images share: the store, the translator, and predicting a split."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from domainbed.algorithms import ModelBased
from domainbed.core.distributed import world
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.store import ImageStore
from domainbed.model_selection import Rule
from domainbed.networks import FeatureNetwork
from domainbed.tasks.inputs import NetworkInputs
from domainbed.tasks.supervised import Setup, SupervisedTask
from munit import Translator


class ImageTask(SupervisedTask):
    metric_title = "Accuracy"

    def __init__(
        self,
        setup: Setup,
        rules: dict[str, Rule],
        data: SplitDataset,
        translator: Translator | None,
    ) -> None:
        super().__init__(setup, rules)
        self.data, self.translator, dataset = data, translator, data.dataset
        channels_last = self.runtime.uses_channels_last(self.algorithm)
        self.inputs = NetworkInputs(dataset, channels_last).to(self.runtime.device)
        self.store = self.store_for(dict(enumerate(domain.images for domain in dataset.datasets)))
        if translator is not None and isinstance(self.algorithm, ModelBased):
            self.algorithm.use_translator(partial(self.inputs.translated, translator))

    def store_for(self, images_by_env: dict[int, np.ndarray]) -> ImageStore:
        return ImageStore(images_by_env, self.runtime, self.algorithm.prediction_batch_size)

    def labelled_batch(self, drawn: list[Split]) -> tuple[Tensor, Tensor]:
        labels = np.concatenate([self.data.labels(split) for split in drawn])
        return self.store.take(drawn), self.runtime.upload(labels)

    def modules_to_compile(self) -> list[nn.Module]:
        featurizers = [m for m in self.algorithm.modules() if isinstance(m, FeatureNetwork)]
        return [self.inputs, *featurizers, *([self.translator.network] if self.translator else [])]

    def predict_logits(self, store: ImageStore, split: Split) -> Tensor:
        def predict(batch: Split) -> Tensor:
            return self.algorithm.predict(self.inputs(store.take([batch])))

        return torch.cat(world().map(store.batches(split), predict)).cpu()

    def predict_classes(self, store: ImageStore, split: Split) -> np.ndarray:
        return self.predict_logits(store, split).argmax(1).numpy()
