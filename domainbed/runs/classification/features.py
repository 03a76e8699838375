"""Inputs from a frozen backbone: each image's features, and those of its translated views."""

from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from domainbed.core.distributed import leader_only, world
from domainbed.datasets.base import to_pixels
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.runtime import Runtime
from domainbed.engine.store import ImageStore
from domainbed.models.backbone import FrozenBackbone
from domainbed.runs.classification.inputs import Inputs, MakeStore, Preprocessing
from domainbed.runs.classification.row_cache import Compute, RowCache
from domainbed.runs.classification.views import View, images_key
from domainbed.translators import Translator

_VALIDATION_VIEW = "validation"
_LEAST_BATCH_SIZE = 16  # a transformer's matrix products are slow on fewer images


class FeatureInputs(Inputs):
    """An input is [item, view, feature]. Its first view is the one that a classifier reads."""

    def __init__(
        self,
        data: SplitDataset,
        runtime: Runtime,
        make_store: MakeStore,
        backbone: FrozenBackbone,
        translator: Translator | None,
        views: int,
    ) -> None:
        """Each training image gets so many translated `views`."""
        self._data, self._runtime, self._make_store = data, runtime, make_store
        self._backbone, self._translator, self._views = backbone, translator, views
        self.store = make_store({env: self._bank(env) for env in range(len(data.dataset))})

    def _bank(self, env: int) -> np.ndarray:
        """[image, view, 1, feature], which an image store can hold."""
        plain = self._features(Split(env, np.arange(len(self._data.dataset[env]))), None)
        bank = np.repeat(plain[:, None, None], 1 + self._views, axis=1)
        if env in self._data.train_envs:
            split = self._data.in_splits[env]
            for view in range(1, 1 + self._views):
                bank[split.items, view, 0] = self._features(split, view)
        return bank

    def for_evaluation(self, stored: Tensor) -> Tensor:
        return self.augmented(stored)

    def augmented(self, stored: Tensor) -> Tensor:
        return stored[:, :, 0].to(torch.get_default_dtype())

    def translate(self, inputs: Tensor) -> Tensor:
        """Turn each item's views, so that another one comes first."""
        turns = 1 + (world().rand(len(inputs), 1, device=inputs.device) * self._views).long()
        order = (torch.arange(1 + self._views, device=inputs.device) + turns) % (1 + self._views)
        return inputs.gather(1, order[..., None].expand_as(inputs))

    def translated_validation(self, split: Split) -> tuple[ImageStore, Split]:
        features = self._features(split, _VALIDATION_VIEW)[:, None, None]
        return self._make_store({split.env: features}), Split(split.env, np.arange(len(split)))

    @leader_only
    def _features(self, split: Split, view_name: int | str | None) -> np.ndarray:
        """Of the images as they are, or of one translation of each."""
        dataset, env, view = self._data.dataset, split.env, None
        key = [*images_key(dataset, env), self._backbone.digest, str(self._runtime.autocast_dtype)]
        if view_name is not None:
            assert self._translator is not None
            view = View(dataset, split, self._translator, view_name)
            key += view.key(self.batch_size)
        what = "translated features" if view else "features"
        title = f"computing the {what} of {dataset.domain_names[env]}"
        cache = RowCache("features", key, (len(dataset[env]), self._backbone.width), np.float32)
        regroup = view is None or view.is_per_image
        return self.read(cache, split.items, partial(self._compute, env, view), title, regroup)

    def read(
        self, cache: RowCache, items: np.ndarray, compute: Compute, title: str, regroup: bool
    ) -> np.ndarray:
        cache.fill(items, self.batch_size, compute, title, regroup)
        return np.array(cache.rows()[items])

    @property
    def batch_size(self) -> int:
        _, height, width = self._data.dataset.input_shape
        return max(self._runtime.inference_batch_size(height * width), _LEAST_BATCH_SIZE)

    @cached_property
    def _network(self) -> tuple[Preprocessing, nn.Module]:
        preprocessing = Preprocessing(self._data.dataset, not self._runtime.eager)
        return preprocessing.to(self._runtime.device), self._runtime.place(self._backbone.network)

    @torch.no_grad()
    def _compute(self, env: int, view: View | None, items: np.ndarray) -> np.ndarray:
        preprocessing, network = self._network
        pixels = to_pixels(self._runtime.upload(self._data.dataset[env].images[items]))
        if view:
            pixels = view.translate(pixels, items)
        return network(preprocessing.from_pixels(pixels)).cpu().numpy()
