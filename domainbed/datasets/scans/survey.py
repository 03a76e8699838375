"""The few facts about a case that planning and splitting need. None of them names a patient."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from domainbed.core.files import short_digest
from domainbed.datasets.scans.exports import Export
from domainbed.datasets.scans.files import is_dicom, reading
from domainbed.datasets.scans.geometry import channels, in_standard_order
from domainbed.datasets.scans.padding import fill_padding
from domainbed.datasets.scans.structures import Labels

_NO_PATIENT = ("", "anon", "anonymous", "anonymized", "anonymised", "none", "unknown")
_PERCENTILES = (5, 75, 99)
_LARGEST_SAMPLE = 1_000_003


def survey_case(image: sitk.Image, path: Path, labels: Labels | None) -> dict[str, Any]:
    standard = in_standard_order(image)
    return measure(image) | {
        "size": list(standard.GetSize()),
        "channels": image.GetNumberOfComponentsPerPixel(),
        "contents": [labels.structures, labels.by_name] if labels else None,
        "patient": _patient(path),
        "voxels_digest": _voxels_digest(standard),
        "digest": _digest(standard, labels),
    }


def measure(image: sitk.Image) -> dict[str, Any]:
    """The spacing in standard order, and a dark, a middle and a bright value of each channel."""
    levels = []
    for channel in channels(image):
        filled = fill_padding(channel)
        voxels = sitk.GetArrayViewFromImage(filled).ravel()
        if voxels.size > _LARGEST_SAMPLE:
            voxels = np.random.default_rng(0).choice(voxels, _LARGEST_SAMPLE)
        levels.append(np.percentile(voxels.astype(float), _PERCENTILES).tolist())
    return {"spacing": list(in_standard_order(image).GetSpacing()), "levels": levels}


def _patient(path: Path) -> str:
    """A hash of DICOM's patient ID. Short IDs can be guessed from it, so it stays in the cache."""
    if not is_dicom(path):
        return ""
    with reading(path):
        patient = Export(path).patient_id().casefold()
    return "" if patient in _NO_PATIENT else short_digest(patient.encode(errors="replace"))


def _voxels_digest(standard: sitk.Image) -> str:
    """Equal for copies in any lossless format, type and axis order."""
    voxels = sitk.GetArrayViewFromImage(standard)
    digest = hashlib.sha256(repr(voxels.shape).encode())
    for plane in voxels:
        digest.update((plane.astype(np.float32) + 0).data)  # the sum turns -0 into 0
    return digest.hexdigest()[:16]


def _digest(standard: sitk.Image, labels: Labels | None) -> str:
    """Stored runs know their data by this."""
    digest = hashlib.sha256(sitk.GetArrayViewFromImage(standard).data)
    digest.update(repr(standard.GetSpacing()).encode())
    if labels and labels.ids is not None:
        digest.update(labels.ids.data)
    elif labels:
        for index, structure in enumerate(labels.structures):
            digest.update(repr(structure.name).encode())
            if structure.voxels:
                digest.update(np.packbits(labels.mask_of(index)).data)
    return digest.hexdigest()[:16]
