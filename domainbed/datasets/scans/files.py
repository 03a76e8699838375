"""Finding, reading and writing scans, through SimpleITK."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.core.files import replacing, visible_entries

SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy")
MAX_VOXELS = 2**31
_NIFTI_FLOATS = {"16": "f4", "64": "f8"}
_POSITION_TAG = "0020|0032"
_SLICE_GAP_TOLERANCE = 0.1  # of the slice spacing

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def case_name(path: Path) -> str | None:
    """The name without its suffix; None for a file that is no scan."""
    if path.is_dir():
        return path.name
    suffix = next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), None)
    return path.name[: -len(suffix)] if suffix else None


def find_scans(folder: Path) -> dict[str, Path]:
    """The scan files and DICOM folders in a folder, by case name."""
    scans: dict[str, Path] = {}
    for path in visible_entries(folder):
        if (name := case_name(path)) and scans.setdefault(name, path) != path:
            raise UserError(f"{scans[name]} and {path.name} are both the case {name}; keep one")
    return scans


def files_of(scan: Path) -> list[Path]:
    """With a series' slices, or the data file beside a detached header."""
    if scan.is_dir():
        return visible_entries(scan)
    if scan.suffix.lower() in (".mhd", ".nhdr"):
        return [path for path in visible_entries(scan.parent) if path.name.startswith(scan.stem)]
    return [scan]


def read_scan(path: Path, npy_spacing: Sequence[float] | None = None) -> sitk.Image:
    try:
        if path.is_dir():
            image = _read_series(path)
        elif path.suffix.lower() == ".npy":
            image = _read_array(path, npy_spacing)
        else:
            image = _read_file(path)
        if image.GetDimension() == 4 and image.GetSize()[3] == 1:
            image = image[:, :, :, 0]
        if image.GetDimension() > 3 or image.GetNumberOfComponentsPerPixel() > 1:
            raise ValueError("it has several channels or time points, and one is supported")
        _check_finite(sitk.GetArrayViewFromImage(image))
    except (RuntimeError, ValueError, TypeError, EOFError, OSError, zlib.error) as error:
        cause = str(error).strip().splitlines()[-1].rpartition("ERROR: ")[2]
        raise UserError(f"cannot read {path}: {cause}") from error
    return image


def write_scan(image: sitk.Image, path: Path) -> None:
    with replacing(path) as scratch:
        if path.suffix.lower() == ".npy":
            with scratch.open("wb") as file:
                np.save(file, sitk.GetArrayViewFromImage(image))
            return
        try:
            sitk.WriteImage(image, str(scratch), useCompression=True)
        except RuntimeError as error:
            raise UserError(f"cannot write {path}: {str(error).splitlines()[-1]}") from error


def _check_finite(voxels: np.ndarray) -> None:
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise ValueError("it has NaN or infinite voxels")


def _read_array(path: Path, spacing: Sequence[float] | None) -> sitk.Image:
    if spacing is None:
        raise ValueError("a .npy file has no spacing; state npy_spacing, in mm for each array axis")
    voxels = np.load(path)
    if len(spacing) != voxels.ndim:
        raise ValueError(f"it has {voxels.ndim} axes, and npy_spacing has {len(spacing)}")
    image = sitk.GetImageFromArray(voxels.astype(np.float32))
    image.SetSpacing(list(map(float, spacing))[::-1])
    return image


def _read_series(folder: Path) -> sitk.Image:
    reader = sitk.ImageSeriesReader()
    if len(series := reader.GetGDCMSeriesIDs(str(folder))) != 1:
        raise ValueError(f"it holds {len(series)} DICOM series, and a case needs exactly one")
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder), series[0]))
    reader.MetaDataDictionaryArrayUpdateOn()
    image = reader.Execute()
    # ITK spreads the slices evenly, whatever their own positions say.
    for z in range(len(reader.GetFileNames())):
        if reader.HasMetaDataKey(z, _POSITION_TAG) and image.GetDimension() == 3:
            stated = np.array(reader.GetMetaData(z, _POSITION_TAG).split("\\"), float)
            gap = np.linalg.norm(stated - image.TransformIndexToPhysicalPoint((0, 0, z)))
            if gap > _SLICE_GAP_TOLERANCE * image.GetSpacing()[2]:
                raise ValueError("its slices are unevenly spaced or tilted; is one missing?")
    return image


def _read_file(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    voxels = int(np.prod(reader.GetSize(), dtype=float))
    if voxels > MAX_VOXELS:
        raise ValueError(f"it has more than {MAX_VOXELS:,} voxels")
    if path.name.lower().endswith((".nii", ".nii.gz")):
        _check_nifti_data(path, reader, voxels)
    return reader.Execute()


def _check_nifti_data(path: Path, header: sitk.ImageFileReader, voxels: int) -> None:
    """ITK silently reads both NaN and the missing end of a NIfTI file as zeros."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        byte_order = "<" if file.read(1) != b"\0" else ">"  # the file starts with 348 or 540
        file.seek(int(float(header.GetMetaData("vox_offset"))))
        missing = voxels * int(header.GetMetaData("bitpix")) // 8
        floats = _NIFTI_FLOATS.get(header.GetMetaData("datatype"))
        while missing:
            wanted = min(missing, 2**24)
            if len(chunk := file.read(wanted)) < wanted:
                raise ValueError("the file is cut short")
            if floats:
                _check_finite(np.frombuffer(chunk, byte_order + floats))
            missing -= wanted
