"""Checking a dataset of scans."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from domainbed.checks import Findings, across_domains
from domainbed.core.errors import UserError
from domainbed.core.progress import progress_bar
from domainbed.datasets.base import image_id
from domainbed.datasets.folders import domain_folders, folder_name
from domainbed.datasets.scans.cases import Case, find_cases
from domainbed.datasets.scans.geometry import as_3d, in_standard_order
from domainbed.reports.contact_sheet import TILES_PER_ROW, SheetRow, slice_tile

_MEASURES = ("size (voxels)", "spacing (mm)", "lowest value", "median value", "highest value")


class _Survey(NamedTuple):
    measures: list[np.ndarray]
    orientation: str
    label_ids: list[int] | None
    content: int
    tile: np.ndarray


def check_scans(root: Path, npy_spacing: list[float] | None) -> Findings:
    unreadable: list[str] = []
    surveys: dict[str, dict[str, _Survey]] = {}
    by_voxels: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for folder in domain_folders(root):
        domain = surveys[folder_name(folder)] = {}
        for case in progress_bar(folder.name, find_cases(folder, npy_spacing)):
            try:
                domain[case.name] = _survey(case)
                by_voxels[domain[case.name].content].append((folder.name, str(case.image_path)))
            except UserError as error:
                unreadable.append(str(error))

    masks = {
        name: [case.label_ids for case in cases.values() if case.label_ids is not None]
        for name, cases in surveys.items()
    }
    ids = sorted({label for lists in masks.values() for labels in lists for label in labels})
    rows = ["", "scans", "masks", *(f"masks with id {k}" for k in ids), *_MEASURES, "axes"]
    columns = [
        [name, str(len(cases)), str(len(masks[name]))]
        + [str(sum(label in labels for labels in masks[name])) for label in ids]
        + [_span([case.measures[k] for case in cases.values()]) for k in range(len(_MEASURES))]
        + [", ".join(sorted({case.orientation for case in cases.values()}))]
        for name, cases in surveys.items()
    ]
    sheet = [
        SheetRow(name, [(title, case.tile) for title, case in cases.items()][:TILES_PER_ROW])
        for name, cases in surveys.items()
    ]
    warnings = {
        "Missing classes": [
            f"no mask of the domain {name} holds the id {label}"
            for name, lists in masks.items()
            for label in ids
            if lists and not any(label in labels for labels in lists)
        ],
        "Scans that are in several domains": across_domains(by_voxels),
    }
    table = list(map(list, zip(rows, *columns, strict=True)))
    return Findings(table, sheet, {"Unreadable scans or masks": unreadable}, warnings)


def _survey(case: Case) -> _Survey:
    image = case.read_image()
    standard, mask, label_ids = in_standard_order(image), None, None
    voxels, spacing = sitk.GetArrayViewFromImage(standard), standard.GetSpacing()
    if case.mask_path:
        as_stored = sitk.GetImageFromArray(case.read_ids(image))
        as_stored.CopyInformation(as_3d(image))
        mask = sitk.GetArrayFromImage(in_standard_order(as_stored))
        label_ids = np.unique(mask[mask > 0]).tolist()
    z = len(voxels) // 2 if mask is None or not label_ids else (mask > 0).sum((1, 2)).argmax()
    measures = standard.GetSize(), spacing, voxels.min(), np.median(voxels), voxels.max()
    return _Survey(
        [np.atleast_1d(measure) for measure in measures],
        sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(as_3d(image).GetDirection()),
        label_ids,
        image_id(voxels.astype(np.float32).tobytes()),
        slice_tile(voxels[z], None if mask is None else mask[z], spacing[:2]),
    )


def _span(values: list[np.ndarray]) -> str:
    """Over a domain's cases, for each axis."""
    if not values:
        return ""
    ends = zip(np.min(values, axis=0), np.max(values, axis=0), strict=True)
    texts = (
        " to ".join(dict.fromkeys(f"{float(f'{end:.4g}'):g}" for end in pair)) for pair in ends
    )
    return " x ".join(texts)
