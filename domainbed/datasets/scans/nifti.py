"""What ITK leaves undone for NIfTI files: damaged data, and the header's two placements."""

import gzip
import math
import os
import tempfile
from io import BufferedIOBase
from pathlib import Path
from unittest import mock

import numpy as np
import SimpleITK as sitk

from domainbed.datasets.scans.geometry import require_finite, require_size

_FLOATS = {"16": "f4", "64": "f8"}
_CHUNK_BYTES = 2**24
_LARGEST_SKEW = 0.02  # the cosine between two axes: about one degree
_PLACEMENT = {  # these fields of a NIfTI-1 header, with their types and offsets
    "qfac": ("f4", 76),
    "qform_code": ("i2", 252),
    "sform_code": ("i2", 254),
    "qform": ("6f4", 256),
    "sform": ("(3,4)f4", 280),
}
_DATA_OFFSET = 352  # the header, and four bytes for extensions


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _header_in(content: bytes | bytearray) -> np.ndarray:
    formats, offsets = zip(*_PLACEMENT.values(), strict=True)
    layout = np.dtype({"names": list(_PLACEMENT), "formats": formats, "offsets": offsets})
    is_big_endian = content.startswith(b"\0")  # the file starts with 348
    return np.frombuffer(content, layout.newbyteorder(">" if is_big_endian else "<"), count=1)


def _read_header(path: Path) -> np.void:
    with _open(path) as file:
        return _header_in(file.read(_DATA_OFFSET))[0]


def read_nifti(path: Path) -> sitk.Image:
    try:
        return _read_whole(path)
    except RuntimeError as error:
        if "orthonormal" not in str(error):
            raise
    axes = _read_header(path)["sform"][:, :3]
    axes = axes / np.linalg.norm(axes, axis=0).clip(1e-30)
    if not np.abs(axes.T @ axes - np.eye(3)).max() <= _LARGEST_SKEW:
        raise ValueError(
            "its axes are not at right angles, as after a gantry tilt; give the DICOM series, or "
            "resample it to a rectangular grid"
        )
    with mock.patch.dict(os.environ, ITK_NIFTI_SFORM_PERMISSIVE="1"):  # ITK has no other switch
        return _read_whole(path)


def _read_whole(path: Path) -> sitk.Image:
    """ITK silently reads both NaN and the missing end of a file as zeros."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size = (*reader.GetSize(), reader.GetNumberOfComponents())
    require_size(size)
    with _open(path) as file:
        byte_order = ">" if file.read(1) == b"\0" else "<"
        file.seek(int(float(reader.GetMetaData("vox_offset"))))
        sides = [int(reader.GetMetaData(f"dim[{axis}]")) for axis in range(8)]
        missing = math.prod(sides[1 : 1 + sides[0]]) * int(reader.GetMetaData("bitpix")) // 8
        floats = _FLOATS.get(reader.GetMetaData("datatype"))
        while missing > 0:
            wanted = min(missing, _CHUNK_BYTES)
            if len(chunk := file.read(wanted)) < wanted:
                raise ValueError("the file is cut short")
            if floats:
                require_finite(np.frombuffer(chunk, byte_order + floats))
            missing -= wanted
    return reader.Execute()


def have_one_sform(first: Path, second: Path) -> bool:
    """Tools such as nibabel place a scan by its sform, and may give its mask no other placement."""
    if not (is_nifti(first) and is_nifti(second)):
        return False
    one, other = _read_header(first), _read_header(second)
    is_stated = one["sform_code"] > 0 and other["sform_code"] > 0
    return bool(is_stated and np.allclose(one["sform"], other["sform"], atol=1e-3))


def write_nifti(image: sitk.Image, path: Path, placed_like: Path | None) -> None:
    """ITK keeps only one of a scan's qform and sform, so both are copied from its file."""
    size = _DATA_OFFSET + sitk.GetArrayViewFromImage(image).nbytes
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "mask.nii")
        plain.write_bytes(bytes(size))  # raises on a full disk, which ITK does not
        sitk.WriteImage(image, str(plain))
        content = bytearray(plain.read_bytes())
    if len(content) < size:
        raise OSError("only a part of it was stored; is the disk full?")
    if placed_like and is_nifti(placed_like):
        header, model = _header_in(content), _read_header(placed_like)
        for name in _PLACEMENT:
            header[name] = model[name]
    is_packed = path.suffix.lower() == ".gz"
    path.write_bytes(gzip.compress(content, compresslevel=6, mtime=0) if is_packed else content)
