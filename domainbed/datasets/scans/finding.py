"""Pairing the scans of each domain with their masks."""

import re
from collections.abc import Sequence
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.exports import is_one_export
from domainbed.datasets.scans.files import find_scans, reading
from domainbed.datasets.scans.pictures import is_picture, is_stored_in_colour
from domainbed.datasets.scans.sites import Site

_CHANNEL = re.compile(r"(.+)_(\d{4})")  # as nnU-Net names the files of one case


def find_cases(sites: Sequence[Site], npy_spacing: list[float] | None) -> list[list[Case]]:
    found = [(_scans_in(site.images), _scans_in(site.labels)) for site in sites]
    # Numbered files may as well be cases. They are channels if a mask is named without the number.
    has_channels = any(
        name not in images and f"{name}_0000" in images for images, masks in found for name in masks
    )
    domains = []
    for site, (images, masks) in zip(sites, found, strict=True):
        if not (images or site.may_be_empty):
            raise UserError(f"there are no scans in {site.images}")
        _refuse_loose_slices(site.images, images)
        scans = by_case(images, has_channels)
        if site.is_nnunet and not masks:
            scans = by_case(images, any(name.endswith("_0000") for name in images))
        for name, mask in masks.items():
            if name not in scans:
                raise UserError(f"the mask {mask} has no image of the same name in {site.images}")
        domains.append(
            [Case(name, site, paths, masks.get(name), npy_spacing) for name, paths in scans.items()]
        )
    pictures = [case for cases in domains for case in cases if _is_one_picture(case)]
    in_colour = any(is_stored_in_colour(case.image_path) for case in pictures)
    for case in pictures:
        case.in_colour = in_colour
    return domains


def _is_one_picture(case: Case) -> bool:
    return len(case.channel_paths) == 1 and is_picture(case.image_path)


def by_case(scans: dict[str, Path], has_channels: bool) -> dict[str, list[Path]]:
    """Each case's files. With channels, CASE_0000, CASE_0001, ... are one case."""
    cases: dict[str, list[Path]] = {}
    for name, path in scans.items():
        match = _CHANNEL.fullmatch(name) if has_channels else None
        paths = cases.setdefault(match[1] if match else name, [])
        if len(paths) != (int(match[2]) if match else 0):
            raise UserError(f"{path} is out of turn: a case's channels count up from _0000")
        paths.append(path)
    return cases


def _scans_in(folder: Path) -> dict[str, Path]:
    return find_scans(folder) if folder.is_dir() else {}


def _refuse_loose_slices(folder: Path, scans: dict[str, Path]) -> None:
    if sum(path.suffix.lower() == ".dcm" for path in scans.values()) > 1:
        with reading(folder):
            if is_one_export(folder):
                raise UserError(f"{folder} holds a DICOM series; move it into a folder of its own")
