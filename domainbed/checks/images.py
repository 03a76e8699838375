"""Checking a dataset of image files."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from domainbed.checks import Findings, across_domains
from domainbed.datasets import ImageFiles, ImageFolder, Listing
from domainbed.datasets.decoding import FACTS, Reading, try_decoding
from domainbed.datasets.groups import Members
from domainbed.datasets.image_files import members_of, missing_classes
from domainbed.datasets.pixel_range import choose_range, range_misfit
from domainbed.datasets.walking import visible_files
from domainbed.reports.contact_sheet import TILE_SIDE, TILES_PER_ROW, SheetRow

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")


def check_images(dataset: type[ImageFiles], root: Path, group_by: str | None = None) -> Findings:
    listings = dataset.list_files(root)
    classes = dataset.classes_of(listings)
    reading = Reading(TILE_SIDE, completes_jpegs=dataset.IS_BENCHMARK)
    unreadable: list[str] = []
    facts = [_read_facts(listing, reading, unreadable) for listing in listings]
    domains = members_of(listings, [known["content"] for known in facts], group_by)
    reading = reading._replace(pixel_range=choose_range("auto", facts))

    notes = [note for listing in listings for note in listing.notes]
    for listing, known in zip(listings, facts, strict=True):
        if misfit := range_misfit(listing.name, known, reading.pixel_range):
            notes.append(misfit)
    warnings = {
        "Missing classes": missing_classes(listings, classes),
        "Images that are in several domains": _copies(domains),
        "Groups that are in several domains": _shared_groups(domains),
        "Files that are not read": _ignored(listings) if issubclass(dataset, ImageFolder) else [],
        "Counts": dataset.unlike_published(listings),
        "Notes": notes,
    }
    sheet = [_samples(listing, reading) for listing in listings]
    table = _count_table(listings, classes, domains)
    faults = {"Unreadable images": unreadable}
    unlabelled = [file for listing in listings for file in listing.unlabelled]
    (faults if dataset.HAS_OWN_FILES else warnings)["Images in no class folder"] = unlabelled
    return Findings(table, sheet, faults, warnings)


def _read_facts(listing: Listing, reading: Reading, unreadable: list[str]) -> np.ndarray:
    """An unreadable file keeps the content id 0."""
    facts = np.full(len(listing.files), np.array((0, 0, np.nan, np.nan), FACTS))
    results = chain.from_iterable(try_decoding(listing.files, reading, listing.name))
    for index, result in enumerate(results):
        if isinstance(result, str):
            unreadable.append(result)
        else:
            facts[index] = result.facts
    return facts


def _count_table(
    listings: Sequence[Listing], classes: Sequence[str], domains: Sequence[Members]
) -> list[list[str]]:
    counts = [Counter(listing.labels) for listing in listings]
    table = [["class", *(listing.name for listing in listings)]]
    table += [[name, *(str(count[name]) for count in counts)] for name in classes]
    table.append(["all", *(str(count.total()) for count in counts)])
    if any(domains[0].groups):
        table.append(["groups", *(str(len(set(members.group_keys))) for members in domains)])
    return table


def _copies(domains: Sequence[Members]) -> list[str]:
    by_content: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for members in domains:
        for path, content in zip(members.paths, members.contents, strict=True):
            if content:
                by_content[content].append((members.domain, path))
    return across_domains(by_content)


def _shared_groups(domains: Sequence[Members]) -> list[str]:
    by_group: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for members in domains:
        for key, group in dict(zip(members.group_keys, members.groups, strict=True)).items():
            if key:
                by_group[key].append((members.domain, f"{group} in {members.domain}"))
    return across_domains(by_group)


def _samples(listing: Listing, reading: Reading) -> SheetRow:
    shown = np.unique(np.linspace(0, len(listing.files) - 1, TILES_PER_ROW, dtype=int)).tolist()
    (results,) = try_decoding([listing.files[index] for index in shown], reading, listing.name)
    tiles = [
        (listing.labels[index], result.pixels)
        for index, result in zip(shown, results, strict=True)
        if not isinstance(result, str)
    ]
    return SheetRow(listing.name, tiles)


def _ignored(listings: list[Listing]) -> list[str]:
    """What is no picture."""
    pictures = {file for listing in listings for file in (*listing.files, *listing.unlabelled)}
    return [
        file
        for listing in listings
        for file in visible_files(listing.place)
        if file not in pictures and os.path.basename(file).lower() not in _SYSTEM_FILES
    ]
