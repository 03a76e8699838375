"""Writing a mask as a DICOM RT structure set that a planning system imports beside its scan."""

import io
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from domainbed.core.errors import UserError
from domainbed.core.files import replacing
from domainbed.core.version import __version__
from domainbed.datasets.scans.dicom import DicomFile, frame_count, parsing
from domainbed.datasets.scans.organ_names import is_body, target_kind
from domainbed.datasets.scans.outlines import trace_outlines
from domainbed.datasets.scans.series import Slice, sorted_slices
from domainbed.datasets.scans.structures import organ_colour

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # by which structure sets refer to a study
_LONGEST_NAME = 64
_LONGEST_SHORT_TEXT = 16
_ALWAYS_COPIED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "FrameOfReferenceUID",
    "PositionReferenceIndicator",
)
_COPIED_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")


def require_roi_names(names: list[str]) -> None:
    for name in names:
        if len(name) > _LONGEST_NAME or "\\" in name or not name.isprintable():
            raise UserError(
                f"{name!r} cannot name a structure: DICOM allows {_LONGEST_NAME} printable "
                "characters, and no backslash"
            )


def structure_set(
    classes: np.ndarray, names: list[str], grid: sitk.Image, series: list[DicomFile]
) -> Dataset:
    """`classes` is [z, y, x] on the series' grid, and has k for the kth name."""
    slices = sorted_slices(series)
    scan = slices[0].file
    if not (scan.frame_uid and "StudyInstanceUID" in scan.header) or slices[0].position is None:
        raise ValueError("it has no study, frame of reference or positions for contours to name")
    with parsing(scan.path):
        content = _header(scan.header)
        content.ReferencedFrameOfReferenceSequence = [_frame_of_reference(series)]
        references = list(map(_slice_reference, slices))

    content.StructureSetROISequence, content.ROIContourSequence = [], []
    content.RTROIObservationsSequence = []
    for number, name in enumerate(names, start=1):
        roi = _item(
            ROINumber=number,
            ReferencedFrameOfReferenceUID=scan.frame_uid,
            ROIName=name,
            ROIGenerationAlgorithm="AUTOMATIC",
        )
        colour = [round(255 * part) for part in organ_colour(number - 1)]
        contours = _item(ReferencedROINumber=number, ROIDisplayColor=colour)
        if outlines := list(trace_outlines(classes == number, grid)):
            contours.ContourSequence = [_contour(points, references[z]) for z, points in outlines]
        observation = _item(
            ObservationNumber=number,
            ReferencedROINumber=number,
            RTROIInterpretedType=target_kind(name) or ("EXTERNAL" if is_body(name) else "ORGAN"),
            ROIInterpreter="",
        )
        content.StructureSetROISequence.append(roi)
        content.ROIContourSequence.append(contours)
        content.RTROIObservationsSequence.append(observation)

    # Some planning systems refuse a character set that they do not know.
    texts = [*names, *(str(element.value) for element in content if element.VR != "SQ")]
    if not "".join(texts).isascii():
        content.SpecificCharacterSet = "ISO_IR 192"
    return content


def save_structure_set(content: Dataset, path: Path) -> None:
    content.file_meta = FileMetaDataset()
    content.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # it admits contours of any length
    content.save_as(encoded := io.BytesIO(), enforce_file_format=True)
    with replacing(path) as scratch:
        scratch.write_bytes(encoded.getvalue())


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def _header(scan: Dataset) -> Dataset:
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    copied = [*_ALWAYS_COPIED, *(keyword for keyword in _COPIED_IF_PRESENT if keyword in scan)]
    values = {keyword: str(scan.get(keyword) or "") for keyword in copied}
    for keyword in ("StudyID", "AccessionNumber"):
        if (
            len(values[keyword]) > _LONGEST_SHORT_TEXT
        ):  # as anonymisers leave them; they may be empty
            values[keyword] = ""
    return _item(
        **values,
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(prefix=None),
        InstanceCreationDate=date,
        InstanceCreationTime=time,
        Modality="RTSTRUCT",
        SeriesInstanceUID=generate_uid(prefix=None),
        SeriesNumber=1,
        SeriesDescription="Automatic contours, not reviewed",
        OperatorsName="",
        Manufacturer="mbdg",
        SoftwareVersions=__version__,
        InstanceNumber=1,
        StructureSetLabel="Automatic",
        StructureSetDate=date,
        StructureSetTime=time,
        ApprovalStatus="UNAPPROVED",
    )


def _frame_of_reference(series: list[DicomFile]) -> Dataset:
    own_series = _item(
        SeriesInstanceUID=series[0].series_uid,
        ContourImageSequence=list(map(_file_reference, series)),
    )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=series[0].header.StudyInstanceUID,
        RTReferencedSeriesSequence=[own_series],
    )
    return _item(FrameOfReferenceUID=series[0].frame_uid, RTReferencedStudySequence=[study])


def _file_reference(file: DicomFile) -> Dataset:
    return _item(
        ReferencedSOPClassUID=file.header.SOPClassUID,
        ReferencedSOPInstanceUID=file.header.SOPInstanceUID,
    )


def _slice_reference(one: Slice) -> Dataset:
    reference = _file_reference(one.file)
    if frame_count(one.file.header) > 1:
        reference.ReferencedFrameNumber = one.frame + 1
    return reference


def _contour(points: np.ndarray, reference: Dataset) -> Dataset:
    return _item(
        ContourImageSequence=[reference],
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
        ContourData=[f"{mm:.4f}" for mm in points.ravel()],
    )
