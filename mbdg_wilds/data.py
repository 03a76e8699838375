"""A WILDS dataset in domainbed's terms: each official split is one decoded domain."""

from pathlib import Path
from typing import Any

import numpy as np

from domainbed.core.errors import UserError
from domainbed.datasets import Domain, MultipleDomainDataset, wilds_package
from domainbed.datasets.cache import decode_once
from domainbed.datasets.splits import Split, SplitDataset

SHORT_EPOCH = 1000


class WILDS(MultipleDomainDataset):
    INPUT_SHAPE = (3, 96, 96)

    def __init__(self, source: Any, image_size: int, short: bool) -> None:
        self.source = source
        self.domain_names = list(source.split_dict)
        self.class_names = wilds_package.class_names(source.dataset_name)
        self.indices, self.datasets = [], []
        for name, number in source.split_dict.items():
            indices = np.flatnonzero(source.split_array == number)[: SHORT_EPOCH if short else None]
            if not len(indices):
                raise UserError(f"the split {name} of {source.data_dir} is empty")
            place = Path(source.data_dir, f"{source.split_scheme} {name} {len(indices)}")
            images, ids = decode_once(place, wilds_package.image_paths(source, indices), image_size)
            self.indices.append(indices)
            self.datasets.append(
                Domain(images, source.y_array.numpy()[indices], ids, 1, "imagenet")
            )

    def metadata(self, env: int, field: str) -> np.ndarray:
        column = self.source.metadata_fields.index(field)
        return self.source.metadata_array.numpy()[self.indices[env], column]


class OfficialSplits(SplitDataset):
    """`train` trains, whole. Every other split is kept from the classifier and the translator."""

    dataset: WILDS

    def __init__(self, dataset: WILDS, trial_seed: int) -> None:
        others = [env for env, name in enumerate(dataset.domain_names) if name != "train"]
        super().__init__(dataset, others, trial_seed, holdout_fraction=0)

    def whole(self, name: str) -> Split:
        """In the official order."""
        env = self.dataset.domain_names.index(name)
        return Split(env, np.arange(len(self.dataset[env])))
