"""Checking a dataset of scans."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from domainbed.checks import Findings, across_domains
from domainbed.checks.structures import structure_counts, structure_notes
from domainbed.core.errors import UserError
from domainbed.core.progress import progress_bar
from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.finding import find_cases
from domainbed.datasets.scans.geometry import as_3d, channels, in_standard_order
from domainbed.datasets.scans.organ_names import is_helper
from domainbed.datasets.scans.sites import find_sites
from domainbed.datasets.scans.structures import Contents, Labels
from domainbed.datasets.scans.survey import survey_case
from domainbed.reports.contact_sheet import TILES_PER_ROW, SheetRow, slice_tile

_MEASURES = (
    "size (voxels)",
    "spacing (mm)",
    "channels",
    "lowest value",
    "median value",
    "highest value",
)


class _Survey(NamedTuple):
    measures: list[np.ndarray]
    orientation: str
    contents: Contents | None
    voxels_digest: str
    patient: str
    tile: np.ndarray


def check_scans(root: Path, npy_spacing: list[float] | None) -> Findings:
    unreadable: list[str] = []
    surveys: dict[str, dict[str, _Survey]] = {}
    by_voxels: dict[object, list[tuple[str, str]]] = defaultdict(list)
    by_patient: dict[object, list[tuple[str, str]]] = defaultdict(list)
    sites = find_sites(root)
    for site, cases in zip(sites, find_cases(sites, npy_spacing), strict=True):
        domain = surveys[site.name] = {}
        for case in progress_bar(site.name, cases):
            try:
                survey = domain[case.name] = _survey(case)
            except UserError as error:
                unreadable.append(str(error))
                continue
            by_voxels[survey.voxels_digest].append((site.name, str(case.image_path)))
            if survey.patient:
                by_patient[survey.patient].append((site.name, str(case.image_path)))

    labelled = {
        domain: {name: case.contents for name, case in cases.items() if case.contents}
        for domain, cases in surveys.items()
    }
    domains = [list(cases.values()) for cases in surveys.values()]
    table = [
        ["", *surveys],
        ["scans", *(str(len(cases)) for cases in domains)],
        ["masks", *(str(len(cases)) for cases in labelled.values())],
        *structure_counts(labelled),
        *(
            [title, *(_span([case.measures[index] for case in cases]) for cases in domains)]
            for index, title in enumerate(_MEASURES)
        ),
        ["axes", *(", ".join(sorted({case.orientation for case in cases})) for cases in domains)],
    ]
    sheet = [
        SheetRow(name, [(title, case.tile) for title, case in cases.items()][:TILES_PER_ROW])
        for name, cases in surveys.items()
    ]
    warnings = structure_notes(labelled) | {
        "Scans that are in several domains": across_domains(by_voxels),
        "Patients who are in several domains (see --paired)": across_domains(by_patient),
    }
    return Findings(table, sheet, {"Unreadable scans or masks": unreadable}, warnings)


def _survey(case: Case) -> _Survey:
    image = case.read_image()
    labels = case.read_labels(image)
    facts = survey_case(image, case.image_path, labels)
    standard = in_standard_order(channels(image)[0])
    voxels = sitk.GetArrayViewFromImage(standard)
    mask = _organs_mask(labels, image) if labels else None
    z = mask.sum((1, 2)).argmax() if mask is not None and mask.any() else len(voxels) // 2
    measures = [facts[name] for name in ("size", "spacing", "channels")]
    measures += [voxels.min(), np.median(voxels), voxels.max()]
    return _Survey(
        [np.atleast_1d(measure) for measure in measures],
        sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(as_3d(image).GetDirection()),
        Contents(labels.structures, labels.by_name) if labels else None,
        facts["voxels_digest"],
        facts["patient"],
        slice_tile(voxels[z], None if mask is None else mask[z], facts["spacing"][:2]),
    )


def _organs_mask(labels: Labels, image: sitk.Image) -> np.ndarray:
    """In standard order. The body's outline would hide all else."""
    drawn = {index: one for index, one in enumerate(labels.structures) if one.voxels}
    organs = [index for index, one in drawn.items() if not is_helper(one.name or "", one.kind)]
    grid = as_3d(image)
    shown: list[int | None] = [*(organs or drawn)][:255]
    mask = sitk.GetImageFromArray(labels.classes(shown, grid.GetSize()[::-1]))
    mask.CopyInformation(grid)
    return sitk.GetArrayFromImage(in_standard_order(mask)) > 0


def _span(values: list[np.ndarray]) -> str:
    """Over a domain's cases, for each axis."""
    if not values:
        return ""
    ends = zip(np.min(values, axis=0), np.max(values, axis=0), strict=True)
    texts = (
        " to ".join(dict.fromkeys(f"{float(f'{end:.4g}'):g}" for end in pair)) for pair in ends
    )
    return " x ".join(texts)
