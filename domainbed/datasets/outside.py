"""Datasets written for DomainBed, whose domains are any torch datasets of (input, label)."""

import math
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from domainbed.core.errors import UserError
from domainbed.core.progress import progress_bar
from domainbed.datasets.base import Domain, MultipleDomainDataset, image_id


class _ItemsOnDemand:
    """Indexed like an array of images. Every reading runs the dataset's own, random, transform."""

    nbytes = math.inf  # never copied to the device

    def __init__(self, items: Any) -> None:
        self._items = items
        self.shape = (len(items), *self[[0]].shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, indices: Any) -> np.ndarray:
        return _as_images(torch.stack([torch.as_tensor(self._items[int(k)][0]) for k in indices]))


def _as_images(inputs: torch.Tensor) -> np.ndarray:
    """Any other shape is stored as one pixel with many channels."""
    images = inputs if inputs.dim() == 4 else inputs.reshape(len(inputs), -1, 1, 1)
    return images.permute(0, 2, 3, 1).float().contiguous().numpy()


def adopt(dataset: MultipleDomainDataset) -> None:
    """Give it, in place, all that our own datasets have."""
    name = type(dataset).__name__
    if not hasattr(dataset, "domain_names"):
        MultipleDomainDataset.__init__(dataset)
    if len(dataset.datasets) != len(dataset.domain_names):
        raise UserError(f"{name} has {len(dataset)} domains, and its ENVIRONMENTS do not")
    if not hasattr(dataset, "class_names"):
        if not hasattr(dataset, "num_classes"):
            raise UserError(f"{name} must set num_classes")
        dataset.class_names = list(map(str, range(dataset.num_classes)))
    for env, items in enumerate(dataset.datasets):
        if not isinstance(items, Domain):
            dataset.datasets[env] = _adopt_domain(dataset, dataset.domain_names[env], items)


def _adopt_domain(dataset: MultipleDomainDataset, name: str, items: Any) -> Domain:
    if not len(items):
        raise UserError(f"the domain {name} is empty")
    ids, labels = [], []
    for index in progress_bar(f"Reading {name}", range(len(items))):
        given, label = items[index]
        values = torch.as_tensor(given).numpy()
        ids.append(image_id(values.tobytes()))
        labels.append(int(label))
        dataset.holds_pixels &= bool(values.ndim == 3 and 0 <= values.min() <= values.max() <= 1)
    if not 0 <= min(labels) <= max(labels) < dataset.num_classes:
        raise UserError(f"the labels of {name} must be from 0 to {dataset.num_classes - 1}")
    dataset.input_shape = values.shape
    dataset.DRAWN_FOR_EACH_TRIAL = True  # a random transform changes the fingerprint
    images: Any = _ItemsOnDemand(items)
    if type(items) is TensorDataset:
        images = _as_images(items.tensors[0])
    return Domain(images, np.array(labels), np.array(ids))


def require_pixels(dataset: MultipleDomainDataset, user: str = "a translator") -> None:
    if not dataset.holds_pixels:
        raise UserError(
            f"{user} needs images with values in [0, 1], unlike {type(dataset).__name__}'s"
        )
