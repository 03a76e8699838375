"""The headers of DICOM files. No message quotes one, since it may name the patient."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.uid import UID, RTStructureSetStorage

from domainbed.datasets.walking import visible_files

_NOT_SCANS = {"RTDOSE", "RTIMAGE", "SEG"}  # these have pixels too
_STARTS_WITHOUT_PREAMBLE = (b"\x02\x00", b"\x08\x00")  # as older planning systems write files
_PARSING_ERRORS = (
    ArithmeticError,
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    NotImplementedError,
    OSError,
    RecursionError,
    TypeError,
    ValueError,
    struct.error,
)


@contextmanager
def parsing(path: Path | str) -> Iterator[None]:
    """pydicom parses a value when it is first used, and quotes it in warnings and errors."""
    with warnings.catch_warnings(), pydicom.config.disable_value_validation():
        warnings.simplefilter("ignore")
        try:
            yield
        except PermissionError:
            raise
        except _PARSING_ERRORS:
            raise ValueError(f"the DICOM file {Path(path).name} is damaged or cut short") from None


@dataclass(frozen=True)
class DicomFile:
    header: Dataset
    series_uid: str
    instance_uid: str
    frame_uid: str
    is_scan: bool
    references: frozenset[str] | None  # for a structure set, the UIDs of what it was drawn on

    @property
    def path(self) -> Path:
        return Path(str(self.header.filename))

    def is_drawn_on(self, series: "list[DicomFile]") -> bool:
        uids = {uid for one in series for uid in (one.series_uid, one.instance_uid, one.frame_uid)}
        return bool(self.references and self.references & uids)


def read_header(path: Path) -> DicomFile | None:
    """None for a file of another kind."""
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM" or path.suffix.lower() == ".dcm":
        return _parse(path)
    if start.startswith(_STARTS_WITHOUT_PREAMBLE):
        with suppress(ValueError):  # other files may start so too
            return _parse(path)
    return None


def _parse(path: Path) -> DicomFile:
    with path.open("rb") as file, parsing(path):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        _require_whole(header, path.stat().st_size - file.tell())
        is_structure_set = header.get("SOPClassUID") == RTStructureSetStorage
        return DicomFile(
            header,
            str(header.get("SeriesInstanceUID") or ""),
            str(header.get("SOPInstanceUID") or path),
            str(header.get("FrameOfReferenceUID") or ""),
            _is_scan(header),
            _references(header) if is_structure_set else None,
        )


def _require_whole(header: Dataset, bytes_left: int) -> None:
    """A cut slice must not pass for a file of another kind, or be filled up with zeros."""
    if not any(key in header for key in ("SOPClassUID", "Rows", "DirectoryRecordSequence")):
        raise EOFError
    if "Image Storage" in UID(header.file_meta.get("MediaStorageSOPClassUID", "")).name:
        bits = header.Rows * header.Columns * header.BitsAllocated
        syntax = header.file_meta.TransferSyntaxUID
        is_plain = not (syntax.is_private or syntax.is_compressed or syntax.is_deflated)
        if is_plain and bytes_left < frame_count(header) * bits // 8:
            raise EOFError


def frame_count(header: Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _is_scan(header: Dataset) -> bool:
    is_scout = "LOCALIZER" in (header.get("ImageType") or ())
    return "Rows" in header and header.get("Modality") not in _NOT_SCANS and not is_scout


def _references(header: Dataset) -> frozenset[str]:
    """A CT and a CBCT may share a frame of reference, so it counts only if nothing else does."""
    frames = header.get("ReferencedFrameOfReferenceSequence", [])
    uids = {
        series.get("SeriesInstanceUID")
        for frame in frames
        for study in frame.get("RTReferencedStudySequence", [])
        for series in study.get("RTReferencedSeriesSequence", [])
    }
    uids |= {
        image.get("ReferencedSOPInstanceUID")
        for roi in header.get("ROIContourSequence", [])
        for contour in roi.get("ContourSequence", [])[:1]
        for image in contour.get("ContourImageSequence", [])
    }
    if not any(uids):
        uids = {roi.get("ReferencedFrameOfReferenceUID") for roi in header.StructureSetROISequence}
    return frozenset(str(uid) for uid in uids if uid)


def dicom_files(path: Path) -> Iterator[DicomFile]:
    """Of one file, or of a folder at any depth."""
    paths = map(Path, visible_files(path)) if path.is_dir() else [path]
    return filter(None, map(read_header, paths))
