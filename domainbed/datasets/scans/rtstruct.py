"""Reading the contours of a DICOM RT structure set."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from domainbed.datasets.scans.dicom import DicomFile, parsing
from domainbed.datasets.scans.geometry import as_3d, require_finite
from domainbed.datasets.scans.outlines import fill_outlines
from domainbed.datasets.scans.structures import Labels, Structure

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")  # points and open lines enclose nothing


class _Region(NamedTuple):
    name: str
    kind: str
    outlines: list[np.ndarray]


def read_structure_set(file: DicomFile, image: sitk.Image) -> Labels:
    """A name without contours, as a template leaves it, was not contoured."""
    with parsing(file.path):
        regions = [region for region in _regions(file.header) if region.outlines]
    grid = as_3d(image)
    structures = [_structure(region, grid) for region in regions]
    if structures and not any(one.voxels or one.fault for one in structures):
        raise ValueError("none of its contours lies within the scan")
    return Labels(structures, lambda k: fill_outlines(regions[k].outlines, grid), by_name=True)


def _structure(region: _Region, grid: sitk.Image) -> Structure:
    """A fault matters only if the structure is used, which a couch or a marker is not."""
    try:
        voxels = int(np.count_nonzero(fill_outlines(region.outlines, grid)))
    except ValueError as error:
        return Structure(region.name, None, 0, region.kind, str(error))
    return Structure(region.name, None, voxels, region.kind)


def _regions(header: Dataset) -> list[_Region]:
    # The observations come last, so a file that is cut short lacks them.
    kinds = {
        item.ReferencedROINumber: str(item.get("RTROIInterpretedType") or "")
        for item in header.RTROIObservationsSequence
    }
    outlines: dict[int, dict[bytes, np.ndarray]] = {}
    for item in header.ROIContourSequence:
        own = outlines.setdefault(item.ReferencedROINumber, {})
        for contour in item.get("ContourSequence", []):
            if contour.ContourGeometricType in _CLOSED and len(points := _points(contour)) > 2:
                own[points.tobytes()] = points  # an outline that is stored twice is no hole
    return [
        _Region(
            str(roi.get("ROIName") or f"ROI {roi.ROINumber}").strip(),
            kinds.get(roi.ROINumber, ""),
            list(outlines.get(roi.ROINumber, {}).values()),
        )
        for roi in header.StructureSetROISequence
    ]


def _points(contour: Dataset) -> np.ndarray:
    """From the stored text, since pydicom takes seconds to make an object of each number."""
    values = contour.get_item("ContourData").value
    if isinstance(values, bytes):
        values = values.strip(b" \0").split(b"\\")
    points = np.array(values or [], float).reshape(-1, 3)
    require_finite(points)
    return points
