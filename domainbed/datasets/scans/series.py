"""From the files of a DICOM series to one volume on an even, rectangular grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from scipy import ndimage

from domainbed.datasets.scans.dicom import DicomFile, frame_count, parsing
from domainbed.datasets.scans.geometry import require_size
from domainbed.datasets.scans.padding import PADDING_KEY

_POSITION_TOLERANCE = 0.1  # of the slice spacing
_AXES_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Slice:
    file: DicomFile
    frame: int  # its place in a multi-frame file
    number: int
    position: np.ndarray | None  # of its first pixel, in mm
    axes: np.ndarray  # the directions of a row and of a column, and the slice's normal
    slope: float
    intercept: float


def sorted_slices(series: list[DicomFile]) -> list[Slice]:
    """In the order of the volume's z axis."""
    slices = []
    for file in series:
        with parsing(file.path):
            slices += [_slice(file, frame) for frame in range(frame_count(file.header))]
    if any(np.abs(one.axes - slices[0].axes).max() > _AXES_TOLERANCE for one in slices):
        raise ValueError("its slices are not parallel")
    if any(one.position is None for one in slices):
        return sorted(slices, key=lambda one: one.number)
    return sorted(slices, key=lambda one: float(slices[0].axes[2] @ np.asarray(one.position)))


def _slice(file: DicomFile, frame: int) -> Slice:
    def value(group: str, keyword: str) -> Any:
        return _frame_header(file.header, frame, group).get(keyword)

    position = value("PlanePositionSequence", "ImagePositionPatient")
    orientation = value("PlaneOrientationSequence", "ImageOrientationPatient")
    row, column = np.array(orientation or (1, 0, 0, 0, 1, 0), float).reshape(2, 3)
    return Slice(
        file,
        frame,
        int(file.header.get("InstanceNumber") or 0),
        np.array(position, float).reshape(3) if position else None,
        np.array([row, column, np.cross(row, column)]),
        float(value("PixelValueTransformationSequence", "RescaleSlope") or 1),
        float(value("PixelValueTransformationSequence", "RescaleIntercept") or 0),
    )


def _frame_header(header: Dataset, frame: int, group: str) -> Dataset:
    """A multi-frame file states a group of values for each frame, or once for all."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for groups in [*own, *header.get("SharedFunctionalGroupsSequence", [])]:
        if groups.get(group):
            return groups[group][0]
    return header


def read_series(series: list[DicomFile]) -> sitk.Image:
    slices = sorted_slices(series)
    first = slices[0]
    with parsing(first.file.path):
        size = first.file.header.Columns, first.file.header.Rows, len(slices)
        padding = first.file.header.get("PixelPaddingValue")
    require_size(size)
    image = _read_slices(slices) if len(slices) == len(series) else _read_frames(slices)
    if len(slices) > 1 and all(one.position is not None for one in slices):
        image = _placed(image, np.array([one.position for one in slices]), first.axes)
    if isinstance(padding, int):
        image.SetMetaData(PADDING_KEY, str(padding * first.slope + first.intercept))
    return image


def _read_slices(slices: list[Slice]) -> sitk.Image:
    paths = [str(one.file.path) for one in slices]
    image = sitk.ReadImage(paths, imageIO="GDCMImageIO")
    is_whole = sitk.GetArrayViewFromImage(image).dtype.kind != "f"
    if is_whole and len({(one.slope, one.intercept) for one in slices}) > 1:
        # ITK has cast every slice to the type that suits the first.
        exact = sitk.ReadImage(paths, sitk.sitkFloat32, imageIO="GDCMImageIO")
        if not np.array_equal(sitk.GetArrayViewFromImage(exact), sitk.GetArrayViewFromImage(image)):
            return exact
    return image


def _read_frames(slices: list[Slice]) -> sitk.Image:
    """ITK leaves frames in the file's order, and scales all of them like the first."""
    firsts = {one.file.path: one for one in slices if one.frame == 0}
    volumes = {path: sitk.ReadImage(str(path), imageIO="GDCMImageIO") for path in firsts}
    planes = []
    for one in slices:
        first = firsts[one.file.path]
        plane = sitk.GetArrayViewFromImage(volumes[one.file.path])[one.frame]
        if (one.slope, one.intercept) != (first.slope, first.intercept):
            plane = (plane - first.intercept) / first.slope * one.slope + one.intercept
        planes.append(plane)
    image = _like(np.stack(planes), volumes[slices[0].file.path])
    with parsing(slices[0].file.path):
        measures = _frame_header(slices[0].file.header, 0, "PixelMeasuresSequence")
        if spacing := measures.get("PixelSpacing"):  # ITK drops it if frames are out of order
            image.SetSpacing((float(spacing[1]), float(spacing[0]), image.GetSpacing()[2]))
    return image


def _like(voxels: np.ndarray, model: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetOrigin(model.GetOrigin())
    image.SetSpacing(model.GetSpacing())
    image.SetDirection(model.GetDirection())
    return image


def _placed(image: sitk.Image, positions: np.ndarray, axes: np.ndarray) -> sitk.Image:
    """ITK stacks slices evenly and squarely, whatever their own positions say."""
    offsets = (positions - positions[0]) @ axes.T
    gaps, step = np.diff(offsets[:, 2]), offsets[-1, 2] / (len(offsets) - 1)
    tolerance = _POSITION_TOLERANCE * step
    if gaps.min() <= tolerance:
        raise ValueError(
            "it has several slices at one place; give each echo or time point a case of its own"
        )
    if np.abs(offsets[:, 2] - step * np.arange(len(offsets))).max() > tolerance:
        raise ValueError(
            f"its slices are unevenly spaced, {gaps.min():.3g} to {gaps.max():.3g} mm apart; "
            "is one missing?"
        )
    assumed = [image.TransformIndexToPhysicalPoint((0, 0, z)) for z in range(len(positions))]
    if np.linalg.norm(positions - assumed, axis=1).max() <= tolerance:
        return image
    image.SetOrigin(positions[0].tolist())
    image.SetSpacing((*image.GetSpacing()[:2], step))
    image.SetDirection(axes.T.ravel().tolist())
    if np.abs(offsets[:, :2]).max() <= tolerance:
        return image
    return _without_tilt(image, offsets[:, :2] / image.GetSpacing()[:2])


def _without_tilt(image: sitk.Image, shifts: np.ndarray) -> sitk.Image:
    """A tilted gantry shifts each slice within its plane, by `shifts` pixels in x and y.

    The slices keep their planes, so contours still lie on them, and the grid grows to hold all.
    """
    corner = np.floor(shifts.min(axis=0))
    width, height = np.ceil(shifts.max(axis=0)) - corner + image.GetSize()[:2]
    require_size((width, height, len(shifts)))
    voxels = sitk.GetArrayViewFromImage(image)
    upright = np.empty((len(shifts), int(height), int(width)), np.float32)
    air = float(voxels.min())
    for plane, shift, output in zip(voxels, shifts, upright, strict=True):
        offset = (corner - shift)[::-1]
        ndimage.affine_transform(
            plane, np.eye(2), offset, output=output, order=1, mode="grid-constant", cval=air
        )
    result = _like(upright, image)
    result.SetOrigin(image.TransformContinuousIndexToPhysicalPoint((*corner.tolist(), 0)))
    return result
