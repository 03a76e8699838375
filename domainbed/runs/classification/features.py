"""Inputs from a frozen backbone: each image's features, and those of its translated views."""

import hashlib
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from domainbed.core.distributed import leader_only, world
from domainbed.core.files import short_digest
from domainbed.core.plugins import is_outside
from domainbed.core.seeds import seed_hash
from domainbed.datasets.base import MultipleDomainDataset, to_pixels
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.engine.store import ImageStore
from domainbed.models.backbone import FrozenBackbone
from domainbed.runs.classification.feature_cache import Compute, FeatureFile
from domainbed.runs.classification.inputs import Inputs, MakeStore, Preprocessing
from domainbed.translators import Translator
from domainbed.translators.randomness import FixedRandomness

_VALIDATION_VIEW = "validation"
_LEAST_BATCH_SIZE = 16  # a transformer's matrix products are slow on fewer images


def _images_digest(dataset: MultipleDomainDataset, env: int) -> str:
    """A user's subclass of a dataset may change the pixels, and keep the ids of their files."""
    if is_outside(type(dataset)):
        return hashlib.sha256(np.ascontiguousarray(dataset[env].images).data).hexdigest()
    return short_digest(dataset[env].ids.tobytes())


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
    def _features(self, split: Split, view: int | str | None) -> np.ndarray:
        """Of the images as they are, or of one translation of each."""
        dataset, env = self._data.dataset, split.env
        key: list[object] = [_images_digest(dataset, env), dataset.range_key, dataset.input_range]
        key += [self._backbone.digest, str(self._runtime.autocast_dtype)]
        compute, is_per_image = partial(self._compute, env, None, None), True
        if view is not None:
            assert self._translator is not None
            seed = seed_hash("view", dataset.domain_names[env], view)
            key += [self._translator.recipe(), self._translator.images_digest(), seed]
            # Where a view may hold something of its batch, it serves only this very split.
            if not (is_per_image := self._translator.is_per_image):
                key += [short_digest(split.items.tobytes()), self.batch_size]
            draws = self._translator.draw(len(dataset[env]), FixedRandomness(seed))
            compute = partial(self._compute, env, seed, draws)
        what = "features" if view is None else "translated features"
        title = f"computing the {what} of {dataset.domain_names[env]}"
        file = FeatureFile(key, len(dataset[env]), self._backbone.width)
        return self.read(file, split.items, compute, title, regroup=is_per_image)

    def read(
        self, file: FeatureFile, items: np.ndarray, compute: Compute, title: str, regroup: bool
    ) -> np.ndarray:
        return file.read(items, self.batch_size, compute, title, regroup)

    @property
    def batch_size(self) -> int:
        _, height, width = self._data.dataset.input_shape
        return max(self._runtime.inference_batch_size(height * width), _LEAST_BATCH_SIZE)

    @cached_property
    def _network(self) -> tuple[Preprocessing, nn.Module]:
        preprocessing = Preprocessing(self._data.dataset, not self._runtime.eager)
        return preprocessing.to(self._runtime.device), self._runtime.place(self._backbone.network)

    @torch.no_grad()
    def _compute(
        self, env: int, seed: int | None, draws: Tensor | None, items: np.ndarray
    ) -> np.ndarray:
        preprocessing, network = self._network
        pixels = to_pixels(self._runtime.upload(self._data.dataset[env].images[items]))
        if draws is not None and self._translator is not None:
            seed_everything(seed, int(items[0]))  # for a function that draws by itself
            pixels = self._translator(pixels, draws[items].to(pixels.device)).clamp(0, 1)
        return network(preprocessing.from_pixels(pixels)).cpu().numpy()
