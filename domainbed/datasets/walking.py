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
    return [path for path in visible_entries(folder) if path.is_dir() and not _leads_up(path)]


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
                if not entry.is_dir():
                    found.append((str(parent), entry.name))
                elif not _leads_up(parent / entry.name):
                    waiting.append(parent / entry.name)
    return [os.path.join(*file) for file in sorted(found)]


def image_files(folder: Path, visited: Visited | None = None) -> list[str]:
    return list(filter(is_picture, visible_files(folder, visited)))
