"""A WILDS dataset in domainbed's terms: each official split is one decoded domain."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from domainbed.core.errors import UserError
from domainbed.datasets import MultipleDomainDataset, wilds_package
from domainbed.datasets.cache import cached_images
from domainbed.datasets.decoding import Reading
from domainbed.datasets.download import install
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.evaluation.novelty import seen_by
from mbdg_wilds import stand_in
from mbdg_wilds.config import WildsConfig
from mbdg_wilds.recipes import RECIPES

SHORT_EPOCH = 1000


class WILDS(MultipleDomainDataset):
    INPUT_SHAPE = (3, 96, 96)
    # The official recipes, and the original trainer's settings of MBDG.
    OWN_DEFAULTS: ClassVar = {
        "freeze_bn": False,
        "data_augmentation": False,
        "mbdg_gamma": 0.1,
        "mbdg_dual_step_size": 0.01,
        "mbdg_lam_dist": 0.5,
    }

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
            files = wilds_package.image_paths(source, indices)
            decoded = cached_images(place, files, Reading(image_size))
            self.indices.append(indices)
            self.datasets.append(decoded.as_domain(source.y_array.numpy()[indices]))

    def metadata(self, env: int, field: str) -> np.ndarray:
        column = self.source.metadata_fields.index(field)
        return self.source.metadata_array.numpy()[self.indices[env], column]


def load_dataset(config: WildsConfig) -> WILDS:
    root = stand_in.build(config.dataset) if config.stand_in else config.data_root
    if config.download and not wilds_package.release_file(config.dataset, root).exists():
        install(RECIPES[config.dataset].benchmark, root)
    source = wilds_package.open_dataset(config.dataset, root, config.split_scheme)
    assert config.image_size is not None
    return WILDS(source, config.image_size, config.short_epoch)


class OfficialSplits(SplitDataset):
    """`train` trains, whole. Every other split is kept from the classifier and the translator."""

    dataset: WILDS

    def __init__(self, dataset: WILDS, trial_seed: int) -> None:
        others = [env for env, name in enumerate(dataset.domain_names) if name != "train"]
        super().__init__(dataset, others, trial_seed, holdout_fraction=0)

    @cached_property
    def seen(self) -> dict[str, torch.Tensor]:
        """The OOD validation set selects the epoch."""
        selecting = self.dataset[self.whole("val").env].content_ids
        return seen_by(self) | {"validation": torch.from_numpy(np.unique(selecting))}

    def whole(self, name: str) -> Split:
        """In the official order."""
        env = self.dataset.domain_names.index(name)
        return Split(env, np.arange(len(self.dataset[env])))

    def group_rows(self, name: str, field: str, predicted: np.ndarray) -> list[dict[str, Any]]:
        """A split's accuracy for each value of a field of the metadata."""
        split = self.whole(name)
        groups, right = self.dataset.metadata(split.env, field), predicted == self.labels(split)
        group_names = (self.dataset.source.metadata_map or {}).get(field)
        return [
            {
                "split": name,
                field: group_names[group] if group_names else group,
                "count": int((groups == group).sum()),
                "acc": right[groups == group].mean(),
            }
            for group in np.unique(groups)
        ]
