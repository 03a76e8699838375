"""Finding, reading and writing scans, through SimpleITK."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.core.files import replacing, visible_entries
from domainbed.datasets.scans import pictures
from domainbed.datasets.scans.exports import Export
from domainbed.datasets.scans.geometry import channels, on_same_grid, require_finite, require_size
from domainbed.datasets.scans.nifti import is_nifti, read_nifti, write_nifti
from domainbed.datasets.scans.series import read_series
from domainbed.datasets.walking import visible_files

SLICER_SUFFIX = ".seg.nrrd"
SUFFIXES = (SLICER_SUFFIX, ".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".npy", ".dcm")
MAX_CHANNELS = 32

sitk.ProcessObject.SetGlobalWarningDisplay(False)


def case_name(path: Path) -> str | None:
    """The name without its suffix; None for a file that is no scan."""
    if path.is_dir():
        return path.name
    for suffix in SUFFIXES + pictures.SUFFIXES:
        if path.name.lower().endswith(suffix):
            return path.name[: -len(suffix)]
    return None


def find_scans(folder: Path) -> dict[str, Path]:
    """The scan files and DICOM folders in a folder, by case name."""
    named = [(name, path) for path in visible_entries(folder) if (name := case_name(path))]
    volumes = [(name, path) for name, path in named if not pictures.is_picture(path)]
    if any(path.is_file() for _, path in volumes) or 2 * len(volumes) >= len(named):
        named = volumes  # pictures among volumes are previews
    scans: dict[str, Path] = {}
    for name, path in named:
        if scans.setdefault(name, path) != path:
            raise UserError(f"{scans[name]} and {path.name} are both the case {name}; keep one")
    return scans


def is_dicom(scan: Path) -> bool:
    return scan.is_dir() or scan.suffix.lower() == ".dcm"


def files_of(scan: Path) -> list[Path]:
    """With a series' slices, or the data file beside a detached header."""
    if scan.is_dir():
        return list(map(Path, visible_files(scan)))
    if scan.suffix.lower() in (".mhd", ".nhdr"):
        return [path for path in visible_entries(scan.parent) if path.name.startswith(scan.stem)]
    return [scan]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what a reader raises into one line that names the file."""
    try:
        yield
    except (RuntimeError, ValueError, TypeError, EOFError, OSError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    lines = str(error).strip().splitlines() or ["it is damaged"]
    return lines[-1].rpartition("ERROR: ")[2]


def read_scan(path: Path, npy_spacing: Sequence[float] | None = None) -> sitk.Image:
    """A 2-D or 3-D image. With several channels, it is a vector image."""
    with reading(path):
        if is_dicom(path):
            image = read_series(Export(path).series)
        elif pictures.is_picture(path):
            image = pictures.read_picture(path)
        elif path.suffix.lower() == ".npy":
            image = _read_array(path, npy_spacing)
        else:
            image = read_nifti(path) if is_nifti(path) else _read_file(path)
        if image.GetDimension() not in (2, 3, 4):
            raise ValueError(f"it has {image.GetDimension()} axes")
        if image.GetDimension() == 4:
            _require_few_channels(image.GetSize()[3])
            image = _composed([image[:, :, :, index] for index in range(image.GetSize()[3])])
        require_finite(sitk.GetArrayViewFromImage(image))
    return image


def read_channels(paths: Sequence[Path], npy_spacing: Sequence[float] | None) -> sitk.Image:
    """One scan from the files of its channels, on the grid of the first."""
    first = read_scan(paths[0], npy_spacing)
    parts = channels(first)
    for path in paths[1:]:
        with reading(path):
            for channel in channels(read_scan(path, npy_spacing)):
                fitted = on_same_grid(channel, first)
                parts.append(fitted if first.GetDimension() == 3 else fitted[:, :, 0])
    with reading(paths[0]):
        _require_few_channels(len(parts))
    return _composed(parts) if len(paths) > 1 else first


def _require_few_channels(count: int) -> None:
    if count > MAX_CHANNELS:
        raise ValueError(f"it has {count} channels or time points, and the limit is {MAX_CHANNELS}")


def _composed(parts: list[sitk.Image]) -> sitk.Image:
    if len(parts) == 1:
        return parts[0]
    return sitk.Compose([sitk.Cast(part, sitk.sitkFloat32) for part in parts])


def _read_array(path: Path, spacing: Sequence[float] | None) -> sitk.Image:
    if spacing is None:
        raise ValueError("a .npy file has no spacing; state npy_spacing, in mm for each array axis")
    voxels = np.load(path, mmap_mode="r")
    if len(spacing) != voxels.ndim:
        raise ValueError(f"it has {voxels.ndim} axes, and npy_spacing has {len(spacing)}")
    require_size(voxels.shape)
    image = sitk.GetImageFromArray(voxels.astype(np.float32))
    image.SetSpacing(list(map(float, spacing))[::-1])
    return image


def _read_file(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    require_size((*reader.GetSize(), reader.GetNumberOfComponents()))
    return reader.Execute()


def write_scan(image: sitk.Image, path: Path, placed_like: Path | None = None) -> None:
    """`placed_like` is the file of the scan that a mask belongs to."""
    try:
        with replacing(path) as scratch:
            if path.suffix.lower() == ".npy":
                with scratch.open("wb") as file:
                    np.save(file, sitk.GetArrayViewFromImage(image))
            elif pictures.is_picture(path):
                pictures.write_picture(image, scratch)
            elif is_nifti(path):
                write_nifti(image, scratch, placed_like)
            else:
                sitk.WriteImage(image, str(scratch), useCompression=True)
                _require_written(image, scratch)
    except (RuntimeError, OSError) as error:
        raise UserError(f"cannot write {path}: {_cause(error)}") from error


def _require_written(image: sitk.Image, path: Path) -> None:
    """ITK's writers do not notice a full disk."""
    try:
        stored = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
        is_whole = np.array_equal(stored, sitk.GetArrayViewFromImage(image), equal_nan=True)
    except RuntimeError:
        is_whole = False
    if not is_whole:
        raise OSError("only a part of it was stored; is the disk full?")
