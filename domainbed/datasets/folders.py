"""Datasets stored as `domain/class/image`."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from domainbed.core.errors import UserError
from domainbed.core.files import visible_entries
from domainbed.core.text import first_few
from domainbed.datasets.image_files import ImageFiles, Listing
from domainbed.datasets.pictures import is_picture
from domainbed.datasets.walking import Visited, image_files, subfolders
from domainbed.hyperparameters import Hparam, Hparams

_SPLIT_NAMES = {
    *("train", "training", "val", "valid", "validation", "crossval", "dev", "eval"),
    *("test", "testing"),
}


def domain_folders(root: Path) -> list[Path]:
    if len(folders := subfolders(root)) < 2:
        raise UserError(f"{root} needs a folder for each of two or more domains")
    if all(map(_is_split, folders)) and all(map(_holds_domains, folders)):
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


def _is_split(folder: Path) -> bool:
    """A class may be called train too, but its folder holds the images itself."""
    return folder.name.casefold() in _SPLIT_NAMES and not loose_images(folder)


def _holds_domains(folder: Path) -> bool:
    """True if its folders hold no images themselves, and share a name among their own folders."""
    children = subfolders(folder)
    if len(children) < 2 or any(map(loose_images, children)):
        return False
    return bool(set.intersection(*({path.name for path in subfolders(c)} for c in children)))


def class_folders(domain: Path) -> list[Path]:
    """Folders such as `train` and `val` above the classes are pooled."""
    folders = subfolders(domain)
    splits = list(filter(_is_split, folders))
    if splits == folders:
        return [folder for split in splits for folder in subfolders(split)]
    if len(splits) > 1:
        others = [folder.name for folder in folders if folder not in splits]
        raise UserError(
            f"{domain} has the extra level {', '.join(split.name for split in splits)} above its "
            f"classes, and beside it {first_few(others)}; move those away, or use a manifest"
        )
    return folders


def list_domain(domain: Path, visited: Visited | None = None) -> Listing:
    visited = {} if visited is None else visited
    by_class: dict[str, list[str]] = defaultdict(list)
    folders = class_folders(domain)
    for folder in folders:
        by_class[folder_name(folder)] += image_files(folder, visited)
    if not any(by_class.values()):
        raise UserError(f"{domain} has no images in class folders (domain/class/image)")
    files = [file for class_files in by_class.values() for file in class_files]
    labels = [name for name, class_files in by_class.items() for _ in class_files]

    notes = []
    if splits := sorted({folder.parent.name for folder in folders if folder.parent != domain}):
        notes.append(f"the folders {', '.join(splits)} of {domain.name} are pooled, and split anew")
    if loose := loose_images(domain):
        notes.append(f"{len(loose)} image(s) are in no class folder: {first_few(loose, 2)}")
    return Listing(folder_name(domain), domain, files, labels, notes=notes)


class ImageFolder(ImageFiles):
    """The user's own tree. Domains and classes are named by their folders."""

    @classmethod
    def domain_folders(cls, root: str | Path) -> list[Path]:
        return domain_folders(Path(root))

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(folder_name(folder),) for folder in cls.domain_folders(root)]

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        visited: Visited = {}
        return [list_domain(domain, visited) for domain in cls.domain_folders(root)]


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
