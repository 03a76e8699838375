"""Checking a dataset of image files."""

import os
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import numpy as np

from domainbed.checks import Findings, across_domains
from domainbed.datasets import ImageFiles, ImageFolder, Listing
from domainbed.datasets.base import image_id
from domainbed.datasets.cache import try_decoding
from domainbed.datasets.folders import visible_files
from domainbed.datasets.image_files import missing_classes
from domainbed.reports.contact_sheet import TILE_SIDE, TILES_PER_ROW, SheetRow

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def check_images(dataset: type[ImageFiles], root: Path) -> Findings:
    listings = dataset.list_files(root)
    classes = dataset.classes_of(listings)
    counts = [Counter(listing.labels) for listing in listings]
    table = [["class", *(listing.name for listing in listings)]]
    table += [[name, *(str(count[name]) for count in counts)] for name in classes]
    table.append(["all", *(str(count.total()) for count in counts)])

    unreadable, sheet = [], []
    by_pixels: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for listing in listings:
        shown, tiles = _spread_over(listing), []
        results = chain.from_iterable(try_decoding(listing.files, TILE_SIDE, listing.name))
        for index, (file, result) in enumerate(zip(listing.files, results, strict=True)):
            if isinstance(result, str):
                unreadable.append(result)
                continue
            # By pixels, so that a copy saved in another lossless format is found too.
            by_pixels[image_id(result[1].tobytes())].append((listing.name, file))
            if index in shown:
                tiles.append((listing.labels[index], result[1]))
        sheet.append(SheetRow(listing.name, tiles))

    warnings = {
        "Missing classes": missing_classes(listings, classes),
        "Images that are in several domains": across_domains(by_pixels),
        "Files that are not read": _ignored(listings) if issubclass(dataset, ImageFolder) else [],
        "Counts": dataset.unlike_published(listings),
    }
    return Findings(table, sheet, {"Unreadable images": unreadable}, warnings)


def _spread_over(listing: Listing) -> set[int]:
    return set(np.linspace(0, len(listing.files) - 1, TILES_PER_ROW, dtype=int).tolist())


def _ignored(listings: list[Listing]) -> list[str]:
    """Other formats, and images outside any class folder."""
    read = {file for listing in listings for file in listing.files}
    return [
        file
        for listing in listings
        for file in visible_files(listing.place)
        if file not in read and os.path.basename(file).lower() not in _SYSTEM_FILES
    ]
