"""Datasets that are lists of image files. A subclass only has to list them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.text import first_few
from domainbed.datasets.base import MultipleDomainDataset
from domainbed.datasets.cache import cached_images
from domainbed.datasets.decoding import Decoded, Reading
from domainbed.datasets.group_columns import groups_of
from domainbed.datasets.groups import Members
from domainbed.datasets.pixel_range import PIXEL_RANGE, choose_range, deep_pictures, range_misfit
from domainbed.hyperparameters import Hparam, Hparams

MAX_BATCH_PIXELS = 2**28  # of one domain's batch, which is then 3 GB before any layer


class Listing(NamedTuple):
    """One domain's files, in the order on which its splits depend."""

    name: str
    place: Path  # names its cache, and need not exist
    files: list[str]
    labels: list[str]
    columns: Mapping[str, Sequence[str]] = {}  # more about each file, such as its patient
    notes: Sequence[str] = ()
    unlabelled: Sequence[str] = ()  # pictures that are in no class folder

    def relative_paths(self) -> list[str]:
        """As seen from the data folder."""
        root = os.path.join(self.place.parent, "")
        return [file.removeprefix(root) for file in self.files]


def refuse_unlabelled(listings: Sequence[Listing], other_remedy: str) -> None:
    if files := [file for listing in listings for file in listing.unlabelled]:
        raise UserError(
            f"{len(files)} image(s) are in no class folder: {first_few(files)}. Move them into "
            f"one or out of the data, or {other_remedy}"
        )


def missing_classes(listings: Sequence[Listing], class_names: Sequence[str]) -> list[str]:
    """A sentence for each domain that lacks any."""
    notes = []
    for listing in listings:
        present = set(listing.labels)
        if missing := [name for name in class_names if name not in present]:
            notes.append(f"the domain {listing.name} has no images of {', '.join(missing)}")
    return notes


def members_of(
    listings: Sequence[Listing], contents: Sequence[np.ndarray], group_by: str | None
) -> list[Members]:
    paths = [listing.relative_paths() for listing in listings]
    groups = groups_of(paths, [listing.columns for listing in listings], group_by)
    return [
        Members(listing.name, listing.files, groups[env], contents[env].tolist())
        for env, listing in enumerate(listings)
    ]


def _refuse_huge_batches(hparams: Hparams) -> None:
    count, side = hparams.get("batch_size", 1), hparams.get("image_size", 224)
    if count * side**2 > MAX_BATCH_PIXELS and not hparams.get("freeze_backbone"):
        raise UserError(
            f"a batch of {count} images of {side} px has more than {MAX_BATCH_PIXELS:,} pixels; "
            "lower batch_size or image_size"
        )


class ImageFiles(MultipleDomainDataset):
    NEEDS_DATA_DIR = True
    CHECKPOINT_FREQ = 300
    AUGMENTED = True
    HAS_OWN_FILES = True
    HPARAMS: ClassVar = {
        "image_size": Hparam(224, minimum=16, below=2049),
        "mirror": Hparam(False, former=True),
        "pixel_range": PIXEL_RANGE,
    }
    PUBLISHED_COUNTS: ClassVar[Sequence[int]] = ()

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        super().__init__(root, test_envs, hparams)
        hparams = {name: hparam.default for name, hparam in self.HPARAMS.items()} | hparams
        _refuse_huge_batches(hparams)
        self.listings = listings = self.files_to_read(root, hparams)
        self.class_names = self.classes_of(listings)
        if len(self.class_names) < 2:
            raise UserError(f"{root} needs images of at least two classes")
        for note in self.notes_on(listings):
            print(f"Note: {note}")

        self.mirrored = hparams.get("mirror", self.IS_BENCHMARK)
        index_by_name = {name: index for index, name in enumerate(self.class_names)}
        self.datasets = []
        for listing, decoded in zip(listings, self._read(test_envs, hparams), strict=True):
            labels = np.array([index_by_name[label] for label in listing.labels])
            self.datasets.append(decoded.as_domain(labels))

    def files_to_read(self, root: str | Path, hparams: Hparams) -> list[Listing]:
        return self.list_files(root)

    def _read(self, test_envs: Sequence[int], hparams: Hparams) -> list[Decoded]:
        """Deep pictures are decoded again, once the training domains have given their range."""
        first = Reading(hparams.get("image_size", 224), completes_jpegs=self.IS_BENCHMARK)
        decoded = [cached_images(listing.place, listing.files, first) for listing in self.listings]
        training = [facts for env, (_, facts) in enumerate(decoded) if env not in test_envs]
        setting = hparams.get("pixel_range", "auto")
        self.pixel_range = choose_range(setting, training)
        final = first._replace(pixel_range=self.pixel_range)
        for env, listing in enumerate(self.listings):
            if len(deep_pictures(facts := decoded[env].facts)):
                misfit = range_misfit(listing.name, facts, self.pixel_range)
                if misfit and setting == "auto":
                    raise UserError(
                        f'{misfit}; set the hyperparameter "pixel_range" to "each_image", or to '
                        "[low, high] if the difference is real"
                    )
                self.has_deep_pictures = True
                decoded[env] = cached_images(listing.place, listing.files, final)
        return decoded

    def members(self, group_by: str | None) -> list[Members]:
        named = zip(self.listings, self.domain_names, strict=True)
        listings = [listing._replace(name=name) for listing, name in named]
        return members_of(listings, [domain.content_ids for domain in self.datasets], group_by)

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        raise NotImplementedError

    @classmethod
    def classes_of(cls, listings: Sequence[Listing]) -> list[str]:
        return sorted({label for listing in listings for label in listing.labels})

    @classmethod
    def notes_on(cls, listings: Sequence[Listing]) -> list[str]:
        notes = [note for listing in listings for note in listing.notes]
        notes += missing_classes(listings, cls.classes_of(listings))
        return notes + cls.unlike_published(listings)

    @classmethod
    def unlike_published(cls, listings: Sequence[Listing]) -> list[str]:
        counts = tuple(len(listing.files) for listing in listings)
        if not cls.PUBLISHED_COUNTS or counts == cls.PUBLISHED_COUNTS:
            return []
        return [f"this copy has {counts} images; the published one {cls.PUBLISHED_COUNTS}"]


class Benchmark(ImageFiles):
    """Published images, which are read, augmented and split as DomainBed does it."""

    IS_BENCHMARK = True
    HAS_OWN_FILES = False
    HPARAMS: ClassVar = {"image_size": ImageFiles.HPARAMS["image_size"]}
