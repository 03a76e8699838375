"""Listing the files of a tree that may hold links."""

import os
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.core.files import is_visible, visible_entries
from domainbed.datasets.pictures import is_picture

Visited = dict[Path, Path]  # from each real folder to the path by which it was reached


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"the data folder {folder} does not exist")
    entries = visible_entries(folder)
    for path in entries:
        _refuse_lost_folder(path)
    return [path for path in entries if path.is_dir() and not _leads_up(path)]


def _refuse_lost_folder(path: Path) -> None:
    """A domain or a class on a drive that is not mounted would otherwise just be missing."""
    if not path.suffix and path.is_symlink() and not path.exists():
        raise UserError(f"the link {path} leads nowhere; restore {path.readlink()}, or remove it")


def _leads_up(path: Path) -> bool:
    """A link to a folder above itself adds nothing, and following it never ends."""
    if not path.is_symlink():
        return False
    target = path.resolve()
    parents = Path(os.path.abspath(path)).parents
    return any(parent.resolve().is_relative_to(target) for parent in parents)


def visible_files(folder: Path, visited: Visited | None = None) -> list[str]:
    """In torchvision's order, on which DomainBed's splits depend.

    A folder that links lead to twice is refused: its images would get two labels or domains.
    """
    visited = {} if visited is None else visited
    found, waiting = [], [folder] if folder.is_dir() else []
    while waiting:
        parent = waiting.pop()
        if (first := visited.setdefault(parent.resolve(), parent)) != parent:
            raise UserError(f"{first} and {parent} are one folder; remove the link to it")
        with os.scandir(parent) as entries:
            for entry in entries:
                if not is_visible(entry.name):
                    continue
                if entry.is_symlink():
                    _refuse_lost_folder(parent / entry.name)
                if not entry.is_dir():
                    found.append((str(parent), entry.name))
                elif not _leads_up(parent / entry.name):
                    waiting.append(parent / entry.name)
    return [os.path.join(*file) for file in sorted(found)]


def image_files(folder: Path, visited: Visited | None = None) -> list[str]:
    return list(filter(is_picture, visible_files(folder, visited)))
