"""Installing a benchmark: fetch, unpack and verify it aside, and only then move it into place."""

import fnmatch
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from domainbed import datasets
from domainbed.core.errors import UserError
from domainbed.core.files import is_visible, taking_turns
from domainbed.core.names import require_name
from domainbed.datasets.download.recipes import DOWNLOADS, Download
from domainbed.datasets.download.unpacking import unpack
from domainbed.datasets.mnist import read_digit_files


def recipe_name(given: str) -> str:
    """From the name of a recipe, or of any dataset that it serves."""
    recipes = {name: recipe for recipe in DOWNLOADS for name in (recipe, *_served_by(recipe))}
    return recipes[require_name(given, recipes, "dataset to download")]


def _served_by(recipe: str) -> list[str]:
    return [name for name in datasets.DATASETS if recipe in name]


def install(name: str, root: Path, archives: Sequence[Path] = ()) -> Path:
    """Returns its folder. `archives` stand in for the sources, and are left as they are."""
    recipe, work = DOWNLOADS[name], root / ".downloads" / name
    target = root / recipe.folder
    if not _holds_files(target):
        with taking_turns(work, f"downloading {name}"):
            if not _holds_files(target):
                _build(name, work, archives).replace(_with_parents(target))
                for leftover in ("fetched", "unpacked", "staged"):
                    shutil.rmtree(work / leftover, ignore_errors=True)
                return target
    if faults := _faults(name, root):
        raise UserError(f"{target} exists and is left as it is, but {faults[0]}")
    return target


def _holds_files(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _with_parents(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _build(name: str, work: Path, archives: Sequence[Path]) -> Path:
    recipe, fetched, unpacked = DOWNLOADS[name], work / "fetched", work / "unpacked"
    for folder in (unpacked, work / "staged"):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in (fetched, unpacked):
        folder.mkdir(exist_ok=True)
    try:
        files = archives or [file for source in recipe.sources for file in source.fetch(fetched)]
    except UserError as error:
        raise UserError(f"{error}. If you have a copy, pass it to download --archive") from error
    for file in files:
        try:
            unpack(file, unpacked)
        except UserError as error:
            again = "" if archives else "; if it is damaged, delete it to download it again"
            raise UserError(f"{error}{again}") from error
    recipe.arrange(unpacked)
    staged = _locate(recipe, unpacked).replace(_with_parents(work / "staged" / recipe.folder))
    if faults := _faults(name, work / "staged"):
        raise UserError(f"{faults[0]}. To use it anyway, move {staged} into the data folder")
    return staged


def _locate(recipe: Download, unpacked: Path) -> Path:
    """Archives wrap the same folders in different ways."""
    for parent, folders, files in os.walk(unpacked):
        folders[:] = sorted(filter(is_visible, folders))
        if fnmatch.filter(folders + files, recipe.landmark):
            return Path(parent)
    raise UserError(f"this is not {recipe.folder}: nothing in it is called {recipe.landmark}")


def _faults(name: str, root: Path) -> list[str]:
    """Differences from the published counts. A wrong layout is refused outright."""
    faults = []
    for dataset in map(datasets.get_dataset_class, _served_by(name)):
        if issubclass(dataset, datasets.ImageFiles):
            faults += dataset.unlike_published(dataset.list_files(root))
    if name == "MNIST":
        count = len(read_digit_files(root / DOWNLOADS[name].folder)[0])
        if count != 70_000:
            faults.append(f"this copy has {count} digits, and not 70000")
    return faults
