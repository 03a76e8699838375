"""Datasets that are lists of image files. A subclass only has to list them."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from domainbed.core.errors import UserError
from domainbed.datasets.base import Domain, MultipleDomainDataset
from domainbed.datasets.cache import decode_once
from domainbed.hyperparameters import Hparam, Hparams


class Listing(NamedTuple):
    """One domain's files, in the order on which its splits depend."""

    name: str
    place: Path  # names its cache, and need not exist
    files: list[str]
    labels: list[str]


def missing_classes(listings: Sequence[Listing], class_names: Sequence[str]) -> list[str]:
    """A sentence for each domain that lacks any."""
    notes = []
    for listing in listings:
        present = set(listing.labels)
        if missing := [name for name in class_names if name not in present]:
            notes.append(f"the domain {listing.name} has no images of {', '.join(missing)}")
    return notes


class ImageFiles(MultipleDomainDataset):
    NEEDS_DATA_DIR = True
    CHECKPOINT_FREQ = 300
    AUGMENTED = True
    HPARAMS: ClassVar = {"image_size": Hparam(224, minimum=16, below=2049)}
    PUBLISHED_COUNTS: ClassVar[Sequence[int]] = ()

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        super().__init__(root, test_envs, hparams)
        listings = self.list_files(root)
        self.class_names = self.classes_of(listings)
        if len(self.class_names) < 2:
            raise UserError(f"{root} needs images of at least two classes")
        for note in missing_classes(listings, self.class_names) + self.unlike_published(listings):
            print(f"Note: {note}")

        index_by_name = {name: index for index, name in enumerate(self.class_names)}
        self.datasets = []
        for _, place, files, labels in listings:
            images, ids = decode_once(place, files, hparams.get("image_size", 224))
            indices = np.array([index_by_name[label] for label in labels])
            self.datasets.append(Domain(images, indices, ids, input_range="imagenet"))
        self._report_copies_of_held_out_images(test_envs)

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        raise NotImplementedError

    @classmethod
    def classes_of(cls, listings: Sequence[Listing]) -> list[str]:
        return sorted({label for listing in listings for label in listing.labels})

    @classmethod
    def unlike_published(cls, listings: Sequence[Listing]) -> list[str]:
        counts = tuple(len(listing.files) for listing in listings)
        if not cls.PUBLISHED_COUNTS or counts == cls.PUBLISHED_COUNTS:
            return []
        return [f"this copy has {counts} images; the published one {cls.PUBLISHED_COUNTS}"]

    def _report_copies_of_held_out_images(self, test_envs: Sequence[int]) -> None:
        ids: dict[bool, set[int]] = {True: set(), False: set()}
        for env, domain in enumerate(self.datasets):
            ids[env in test_envs].update(domain.ids.tolist())
        if count := len(ids[True] & ids[False]):
            print(f"Note: {count} held-out image(s) are in a training domain too; see check_data")
