"""Spawrious (Lynch et al. 2023): breeds of dogs, whose backgrounds change at test time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from domainbed.core.catalog import DOMAINS
from domainbed.core.errors import UserError
from domainbed.datasets.image_files import Benchmark, Listing
from domainbed.datasets.walking import image_files

BREEDS = ("bulldog", "dachshund", "labrador", "corgi")  # in the order of the backgrounds below
_PER_BREED = 3168


class _Part(NamedTuple):
    collection: int
    background: str
    breed: str
    limit: int | None = None


class Spawrious(Benchmark):
    FOLDER = "spawrious224"
    ENVIRONMENTS = DOMAINS["SpawriousO2O_easy"]
    PUBLISHED_COUNTS = (8 * _PER_BREED, 4 * _PER_BREED, 4 * _PER_BREED)
    CHECKPOINT_FREQ = 100
    CROPPED = False
    TRAINING: ClassVar[Sequence[str]]
    TEST: ClassVar[Sequence[str]]

    @classmethod
    def parts(cls, group: int, is_test: bool) -> Iterator[_Part]:
        """Of one of the two training domains, or of one half of the test domain."""
        raise NotImplementedError

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        root = Path(root) / cls.FOLDER if (Path(root) / cls.FOLDER).is_dir() else Path(root)
        domains = [
            [*cls.parts(0, True), *cls.parts(1, True)],
            *(cls.parts(k, False) for k in (0, 1)),
        ]
        listings = []
        for name, parts in zip(cls.ENVIRONMENTS, domains, strict=True):
            listings.append(listing := Listing(name, root / f"{cls.__name__} {name}", [], []))
            for collection, background, breed, limit in parts:
                folder = root / str(collection) / background / breed
                if not (files := image_files(folder)[:limit]):
                    raise UserError(f"{cls.__name__} needs images in {folder}")
                listing.files.extend(files)
                listing.labels.extend([breed] * len(files))
        return listings


class _OneToOne(Spawrious):
    """A breed mostly has a background of its own, and otherwise one that all share."""

    SHARED: ClassVar[str]

    @classmethod
    def parts(cls, group: int, is_test: bool) -> Iterator[_Part]:
        own = int((0.97, 0.87)[group] * _PER_BREED)
        for breed, background in zip(BREEDS, cls.TEST if is_test else cls.TRAINING, strict=True):
            yield _Part(group, background, breed, None if is_test else own)
        if not is_test:
            yield from (_Part(group, cls.SHARED, breed, _PER_BREED - own) for breed in BREEDS)


class _ManyToMany(Spawrious):
    """In the second group, the breeds of each pair swap their backgrounds."""

    @classmethod
    def parts(cls, group: int, is_test: bool) -> Iterator[_Part]:
        backgrounds = cls.TEST if is_test else cls.TRAINING
        for index, breed in enumerate(BREEDS):
            yield _Part(0, backgrounds[index ^ group], breed, None if is_test else _PER_BREED)


class SpawriousO2O_easy(_OneToOne):
    TRAINING, SHARED = ("desert", "jungle", "dirt", "snow"), "beach"
    TEST = ("dirt", "snow", "desert", "jungle")


class SpawriousO2O_medium(_OneToOne):
    TRAINING, SHARED = ("mountain", "beach", "dirt", "jungle"), "desert"
    TEST = ("jungle", "dirt", "beach", "snow")


class SpawriousO2O_hard(_OneToOne):
    TRAINING, SHARED = ("jungle", "mountain", "snow", "desert"), "beach"
    TEST = ("mountain", "snow", "desert", "jungle")


class SpawriousM2M_easy(_ManyToMany):
    TRAINING = ("desert", "mountain", "dirt", "jungle")
    TEST = ("dirt", "jungle", "mountain", "desert")


class SpawriousM2M_medium(_ManyToMany):
    TRAINING = ("beach", "snow", "mountain", "desert")
    TEST = ("desert", "mountain", "beach", "snow")


class SpawriousM2M_hard(_ManyToMany):
    TRAINING = ("dirt", "jungle", "snow", "beach")
    TEST = ("snow", "beach", "dirt", "jungle")
