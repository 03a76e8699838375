"""Translations that are made once and cached. Each one is called a view of its image."""

import hashlib
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from domainbed.core.distributed import leader_only, world
from domainbed.core.files import short_digest
from domainbed.core.plugins import is_outside
from domainbed.core.seeds import seed_hash
from domainbed.datasets.base import MultipleDomainDataset, to_pixels
from domainbed.datasets.splits import Split
from domainbed.engine.runtime import seed_everything
from domainbed.runs.classification.inputs import PixelInputs, as_stored
from domainbed.runs.classification.row_cache import RowCache
from domainbed.translators import Translator
from domainbed.translators.randomness import FixedRandomness


def images_key(dataset: MultipleDomainDataset, env: int) -> list[object]:
    """A user's subclass of a dataset may change the pixels, and keep the ids of their files."""
    if is_outside(type(dataset)):
        digest = hashlib.sha256(np.ascontiguousarray(dataset[env].images).data).hexdigest()
    else:
        digest = short_digest(dataset[env].ids.tobytes())
    return [digest, dataset.range_key, dataset.input_range]


class View:
    """One fixed translation of each image of a split."""

    def __init__(
        self, dataset: MultipleDomainDataset, split: Split, translator: Translator, name: int | str
    ) -> None:
        self._split, self._translator = split, translator
        self.is_per_image = translator.is_per_image
        self.seed = seed_hash("view", dataset.domain_names[split.env], name)
        self._draws = translator.draw(len(dataset[split.env]), FixedRandomness(self.seed))

    def key(self, batch_size: int) -> list[object]:
        key = [self._translator.recipe(), self._translator.images_digest(), self.seed]
        if (
            not self.is_per_image
        ):  # it may hold something of its batch, so it serves only this split
            key += [short_digest(self._split.items.tobytes()), batch_size]
        return key

    @torch.no_grad()
    def translate(self, pixels: Tensor, items: np.ndarray) -> Tensor:
        seed_everything(self.seed, int(items[0]))  # for a function that draws by itself
        return self._translator(pixels, self._draws[items].to(pixels.device)).clamp(0, 1)


class CachedViewInputs(PixelInputs):
    """Images whose translations are drawn from a few cached views, so that no step runs G."""

    def __init__(self, views: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        splits = self._data.training_splits
        self._view_stores = [
            self._make_store({split.env: self._view_images(split, view) for split in splits})
            for view in range(1, 1 + views)
        ]

    def _view_images(self, split: Split, name: int) -> np.ndarray:
        assert self.translator is not None
        dataset, batch_size = self._data.dataset, self.store.batch_size
        view = View(dataset, split, self.translator, name)
        key = [*images_key(dataset, split.env), str(self._runtime.autocast_dtype)]
        shape = dataset[split.env].images.shape
        cache = RowCache("views", key + view.key(batch_size), shape, np.uint8)
        title = f"computing view {name} of {dataset.domain_names[split.env]}"
        compute = partial(self._translate_items, view, split.env)
        leader_only(cache.fill)(split.items, batch_size, compute, title, view.is_per_image)
        return cache.rows()

    def _translate_items(self, view: View, env: int, items: np.ndarray) -> np.ndarray:
        return as_stored(view.translate(to_pixels(self.store.take([Split(env, items)])), items))

    def training_batch(self, drawn: list[Split]) -> Tensor:
        """[image, view, ...], with the image itself first."""
        return torch.stack([store.take(drawn) for store in (self.store, *self._view_stores)], 1)

    def augmented(self, stored: Tensor) -> Tensor:
        self._views, self._draws = stored[:, 1:], self._draw_augmentation(stored)
        return self._augment(stored[:, 0], self._draws)

    def translate(self, inputs: Tensor) -> Tensor:
        """`inputs` must be the step's whole batch. A view gets its image's crop and colours."""
        count, views = self._views.shape[:2]
        chosen = (world().rand(count, device=inputs.device) * views).long()
        images = torch.arange(count, device=inputs.device)
        return self._augment(self._views[images, chosen], self._draws)

    def modules_to_compile(self) -> list[torch.nn.Module]:
        return [self.preprocessing]
