"""Datasets stored as `domain/class/image`."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.core.files import is_visible, visible_entries
from domainbed.datasets.decoding import IMAGE_SUFFIXES
from domainbed.datasets.image_files import ImageFiles, Listing
from domainbed.hyperparameters import Hparams


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"the data folder {folder} does not exist")
    return [path for path in visible_entries(folder) if path.is_dir()]


def domain_folders(root: Path) -> list[Path]:
    if len(folders := subfolders(root)) < 2:
        raise UserError(f"{root} needs a folder for each of two or more domains")
    return folders


def visible_files(folder: Path) -> list[str]:
    """In torchvision's order, on which DomainBed's splits depend."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = filter(is_visible, folders)
        found += [(parent, name) for name in filter(is_visible, names)]
    return [os.path.join(*file) for file in sorted(found)]


def image_files(folder: Path) -> list[str]:
    return [file for file in visible_files(folder) if file.lower().endswith(IMAGE_SUFFIXES)]


def folder_name(folder: Path) -> str:
    # macOS spells accents in two code points, other systems in one.
    return unicodedata.normalize("NFC", folder.name)


def list_domain(domain: Path) -> Listing:
    by_class = {folder_name(folder): image_files(folder) for folder in subfolders(domain)}
    if not any(by_class.values()):
        raise UserError(f"{domain} has no images in class folders (domain/class/image)")
    files = [file for class_files in by_class.values() for file in class_files]
    labels = [name for name, class_files in by_class.items() for _ in class_files]
    return Listing(folder_name(domain), domain, files, labels)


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
        return list(map(list_domain, cls.domain_folders(root)))


class MultipleEnvironmentImageFolder(ImageFolder):
    """DomainBed's base for outside datasets. A subclass passes its own folder as `root`."""

    def __init__(
        self, root: str | Path, test_envs: Sequence[int], augment: bool, hparams: Hparams
    ) -> None:
        super().__init__(root, test_envs, hparams)
        self.AUGMENTED = augment

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(name,) for name in cls.ENVIRONMENTS] or super().names_by_domain(root)
