"""The `wilds` package, with every workaround that version 2.0.0 needs."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from domainbed.core.errors import UserError


@contextmanager
def _module_replaced(name: str, replacement: Any) -> Iterator[None]:
    original = sys.modules.get(name)
    sys.modules[name] = replacement
    try:
        yield
    finally:
        del sys.modules[name]
        if original is not None:
            sys.modules[name] = original


def dataset_modules() -> tuple[Any, Any]:
    pixel_limit = Image.MAX_IMAGE_PIXELS  # FMoW's module lifts it for the whole process
    with _module_replaced("outdated", None):  # or importing wilds asks the network for its version
        from wilds.datasets import camelyon17_dataset, fmow_dataset
    Image.MAX_IMAGE_PIXELS = pixel_limit
    # FMoW's timestamps come with and without fractions of a second, which pandas 2 must be told.
    to_datetime = partial(pd.to_datetime, format="ISO8601")
    fmow_dataset.pd = SimpleNamespace(**vars(pd) | {"to_datetime": to_datetime})
    return camelyon17_dataset, fmow_dataset


def _dataset_class(name: str) -> Any:
    camelyon17, fmow = dataset_modules()
    return fmow.FMoWDataset if name == "fmow" else camelyon17.Camelyon17Dataset


def release_file(name: str, root: Path) -> Path:
    version = max(_dataset_class(name)._versions_dict)
    return root / f"{name}_v{version}" / f"RELEASE_v{version}.txt"


def open_dataset(name: str, root: Path, split_scheme: str) -> Any:
    """wilds never downloads: after an interruption, it would take half an archive for the whole."""
    if not (release := release_file(name, root)).exists():
        raise UserError(f"{release} does not exist; check the data folder, or download the dataset")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return _dataset_class(name)(root_dir=str(root), split_scheme=split_scheme)
    except (KeyError, ValueError, OSError) as error:
        raise UserError(f"wilds cannot open {release.parent}: {error!r}") from error


def image_paths(dataset: Any, indices: np.ndarray) -> list[str]:
    """wilds only offers decoded images, one at a time."""
    if dataset.dataset_name == "fmow":
        return [
            f"{dataset.data_dir}/images/rgb_img_{row}.png" for row in dataset.full_idxs[indices]
        ]
    return [f"{dataset.data_dir}/{dataset._input_array[index]}" for index in indices]


def _group_means(src: Tensor, index: Tensor, dim_size: int, reduce: str) -> Tensor:
    return src.new_zeros(dim_size).scatter_reduce(0, index, src, reduce, include_self=False)


def evaluate(dataset: Any, indices: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """The official metrics. wilds imports torch_scatter for one mean, without depending on it."""
    truth, metadata = dataset.y_array[indices], dataset.metadata_array[indices]
    with _module_replaced("torch_scatter", SimpleNamespace(scatter=_group_means)):
        results, _ = dataset.eval(torch.from_numpy(predicted), truth, metadata)
    return {name: float(value) for name, value in results.items()}


def class_names(name: str) -> list[str]:
    return list(dataset_modules()[1].categories) if name == "fmow" else ["normal", "tumour"]
