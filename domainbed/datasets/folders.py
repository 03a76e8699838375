"""Datasets stored as `domain/class/image`."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import ClassVar

from domainbed.core.errors import UserError
from domainbed.core.files import visible_entries
from domainbed.core.text import first_few
from domainbed.datasets.image_files import ImageFiles, Listing, refuse_unlabelled
from domainbed.datasets.pictures import is_picture
from domainbed.datasets.walking import Visited, image_files, subfolders
from domainbed.hyperparameters import Hparam, Hparams

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|val(id|idation)?|crossval|dev|eval|test(ing)?|holdout)(set)?(?![a-z])"
)
_OUR_OWN_PICTURE = "contact_sheet.png"  # check_data may be run in the data folder
_COMMON_SUFFIXES = (
    *(".bmp", ".gif", ".jpeg", ".jpg", ".pgm"),
    *(".png", ".ppm", ".tif", ".tiff", ".webp"),
)


def domain_folders(root: Path) -> list[Path]:
    if len(folders := subfolders(root)) < 2:
        raise UserError(f"{root} needs a folder for each of two or more domains")
    if _named_as_splits(folders) == folders and all(map(_holds_domains, folders)):
        raise UserError(
            f"{root} has {', '.join(folder.name for folder in folders)} above its domains; "
            f"pass {folders[0]} as the data folder, or list the images in a manifest"
        )
    return folders


def folder_name(folder: Path) -> str:
    # macOS spells accents in two code points, other systems in one.
    return unicodedata.normalize("NFC", folder.name)


def loose_images(folder: Path) -> list[str]:
    """Those directly in the folder."""
    files = (str(path) for path in visible_entries(folder) if not path.is_dir())
    return list(filter(is_picture, files))


def _named_as_splits(folders: Sequence[Path]) -> list[Path]:
    """Such as `train` and `val`, or a pair like `seg_train` and `seg_test`."""
    shapes = {folder: _SPLIT_WORD.sub("/", folder.name.casefold()) for folder in folders}
    counts = Counter(shapes.values())
    return [
        folder
        for folder, shape in shapes.items()
        if shape == "/" or ("/" in shape and counts[shape] > 1)
    ]


def _names_in(folder: Path) -> set[str]:
    return set(map(folder_name, subfolders(folder)))


def _holds_domains(folder: Path) -> bool:
    """True if its folders hold no images themselves, and share a name among their own folders."""
    children = subfolders(folder)
    if len(children) < 2 or any(map(loose_images, children)):
        return False
    return bool(set.intersection(*map(_names_in, children)))


def _split_folders(domain: Path) -> list[Path]:
    """Those above the classes, if any. A class may be called train too, but it holds images."""
    folders = subfolders(domain)
    splits = _named_as_splits(folders)
    nested = [split for split in splits if subfolders(split) and not loose_images(split)]
    others = [folder for folder in folders if folder not in splits]
    if not others:
        return splits if nested or len(splits) > 1 else []
    if nested:
        names_beside = set(map(folder_name, others)).union(*map(_names_in, others))
        if len(splits) > 1 or _names_in(nested[0]) & names_beside:
            raise UserError(
                f"{domain} has the extra level {', '.join(split.name for split in splits)} above "
                f"its classes, and beside it {first_few([folder.name for folder in others])}; "
                "move those away, or use a manifest"
            )
    return []


def list_domain(domain: Path, visited: Visited | None = None) -> Listing:
    """Folders such as `train` and `val` above the classes are pooled."""
    visited = {} if visited is None else visited
    splits = _split_folders(domain)
    by_class: dict[str, list[str]] = defaultdict(list)
    for parent in splits or [domain]:
        for folder in subfolders(parent):
            by_class[folder_name(folder)] += image_files(folder, visited)
    if not any(by_class.values()):
        raise UserError(f"{domain} has no images in class folders (domain/class/image)")
    files = [file for class_files in by_class.values() for file in class_files]
    labels = [name for name, class_files in by_class.items() for _ in class_files]

    notes = []
    if pooled := ", ".join(split.name for split in splits):
        notes.append(f"the folders {pooled} of {domain.name} are pooled, and split anew")
    unlabelled = [file for folder in (domain, *splits) for file in loose_images(folder)]
    return Listing(folder_name(domain), domain, files, labels, notes=notes, unlabelled=unlabelled)


def list_domains(domains: Sequence[Path]) -> list[Listing]:
    """Pictures beside the domains count as unlabelled ones of the first."""
    visited: Visited = {}
    first, *others = (list_domain(domain, visited) for domain in domains)
    beside = [f for f in loose_images(domains[0].parent) if Path(f).name != _OUR_OWN_PICTURE]
    return [first._replace(unlabelled=[*beside, *first.unlabelled]), *others]


def _without_other_pictures(listing: Listing) -> Listing:
    """Only those in class folders, and with a common suffix."""
    is_kept = [file.lower().endswith(_COMMON_SUFFIXES) for file in listing.files]
    if not any(is_kept):
        raise UserError(f"skip_other_pictures leaves no images in {listing.place}")
    notes = list(listing.notes)
    if count := is_kept.count(False) + len(listing.unlabelled):
        notes.append(f"{count} picture(s) in or beside {listing.name} are skipped")
    files, labels = list(compress(listing.files, is_kept)), list(compress(listing.labels, is_kept))
    return listing._replace(files=files, labels=labels, notes=notes, unlabelled=())


class ImageFolder(ImageFiles):
    """The user's own tree. Domains and classes are named by their folders."""

    HPARAMS: ClassVar = ImageFiles.HPARAMS | {"skip_other_pictures": Hparam(False, former=True)}

    @classmethod
    def domain_folders(cls, root: str | Path) -> list[Path]:
        return domain_folders(Path(root))

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(folder_name(folder),) for folder in cls.domain_folders(root)]

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        return list_domains(cls.domain_folders(root))

    def files_to_read(self, root: str | Path, hparams: Hparams) -> list[Listing]:
        listings = self.list_files(root)
        if hparams.get("skip_other_pictures", self.IS_BENCHMARK):
            return list(map(_without_other_pictures, listings))
        refuse_unlabelled(listings, 'set the hyperparameter "skip_other_pictures" to true')
        return listings


class MultipleEnvironmentImageFolder(ImageFolder):
    """DomainBed's base for outside datasets. A subclass passes its own folder as `root`."""

    HPARAMS: ClassVar = ImageFolder.HPARAMS | {"mirror": Hparam(True)}  # as in DomainBed

    def __init__(
        self, root: str | Path, test_envs: Sequence[int], augment: bool, hparams: Hparams
    ) -> None:
        super().__init__(root, test_envs, hparams)
        self.AUGMENTED = augment

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(name,) for name in cls.ENVIRONMENTS] or super().names_by_domain(root)
