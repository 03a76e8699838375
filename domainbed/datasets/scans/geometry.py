"""Between a scan's own grid and the model's: standard axis order, at the model's spacing."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError

MAX_VOXELS = 2**31
MAX_MODEL_VOXELS = 2**29
MAX_MODEL_SIDE = 2**16
_GRID_TOLERANCE = 0.1  # of the smallest voxel side; headers round, and nobody draws that finely


def require_size(size: Sequence[float]) -> None:
    if math.prod(map(float, size)) > MAX_VOXELS:
        raise ValueError(f"it has more than {MAX_VOXELS:,} voxels")


def require_finite(voxels: np.ndarray) -> None:
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise ValueError("it has NaN or infinite voxels")


def as_3d(image: sitk.Image) -> sitk.Image:
    """A 2-D image is a volume of one slice."""
    return sitk.JoinSeries(image) if image.GetDimension() == 2 else image


def channels(image: sitk.Image) -> list[sitk.Image]:
    """A scan of several channels is a vector image."""
    if (count := image.GetNumberOfComponentsPerPixel()) == 1:
        return [image]
    return [sitk.VectorIndexSelectionCast(image, index) for index in range(count)]


def in_standard_order(image: sitk.Image) -> sitk.Image:
    """Axes permuted and flipped to run nearest to left, posterior and superior. Lossless."""
    return sitk.DICOMOrient(as_3d(image), "LPS")


def on_same_grid(mask: sitk.Image, image: sitk.Image) -> sitk.Image:
    """The mask in the image's axis order. ValueError if they do not cover the same voxels."""
    image = as_3d(image)
    orientation = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines
    mask = sitk.DICOMOrient(as_3d(mask), orientation(image.GetDirection()))
    if mask.GetSize() != image.GetSize():
        raise ValueError(f"it has {mask.GetSize()} voxels, and its image {image.GetSize()}")
    shift = np.linalg.norm(_corners(mask) - _corners(image), axis=1).max()
    if shift > _GRID_TOLERANCE * min(image.GetSpacing()):
        raise ValueError(f"its origin, spacing or direction puts it {shift:.2f} mm off its image")
    mask.CopyInformation(image)
    return mask


def uncropped(mask: sitk.Image, image: sitk.Image) -> sitk.Image:
    """Like `on_same_grid`, for a mask that was cropped to its labels."""
    image = as_3d(image)
    orientation = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines
    mask = sitk.DICOMOrient(as_3d(mask), orientation(image.GetDirection()))
    start = image.TransformPhysicalPointToIndex(mask.GetOrigin())
    part = sitk.Image(mask.GetSize(), sitk.sitkUInt8)
    part.SetOrigin(image.TransformIndexToPhysicalPoint(start))
    part.SetSpacing(image.GetSpacing())
    part.SetDirection(image.GetDirection())
    whole = sitk.Resample(on_same_grid(mask, part), image, interpolator=sitk.sitkNearestNeighbor)
    before, after = (np.count_nonzero(sitk.GetArrayViewFromImage(one)) for one in (mask, whole))
    if after < before:
        raise ValueError("it has labels outside its image")
    return whole


def _corners(image: sitk.Image) -> np.ndarray:
    indices = product(*((0, side - 1) for side in image.GetSize()))
    return np.array([image.TransformIndexToPhysicalPoint(index) for index in indices])


def model_size(
    size: Sequence[int], own_spacing: Sequence[float], spacing: Sequence[float], scan: str
) -> np.ndarray:
    """The size of a scan on the model's grid."""
    sides = np.maximum(np.round(np.multiply(size, own_spacing) / spacing), 1)
    sides = np.where(np.greater(size, 1), sides, 1)
    if sides.max() > MAX_MODEL_SIDE or sides.prod() > MAX_MODEL_VOXELS:
        raise UserError(
            f"at the spacing {list(spacing)} mm, {scan} would have "
            f"{' x '.join(f'{side:.6g}' for side in sides)} voxels, and the limit is "
            f"{MAX_MODEL_VOXELS:,} in all and {MAX_MODEL_SIDE:,} a side; is the spacing too fine, "
            "or the scan's own not in millimetres?"
        )
    return sides


def to_model_grid(image: sitk.Image, spacing: Sequence[float]) -> sitk.Image:
    """The same field of view at about that spacing, as float32."""
    image = sitk.Cast(in_standard_order(image), sitk.sitkFloat32)
    size, own_spacing = np.array(image.GetSize()), np.array(image.GetSpacing())
    new_size = model_size(image.GetSize(), image.GetSpacing(), spacing, "the scan")
    zoom = size / new_size
    grid = sitk.Image(new_size.astype(int).tolist(), sitk.sitkUInt8)
    grid.SetSpacing((own_spacing * zoom).tolist())
    grid.SetDirection(image.GetDirection())
    grid.SetOrigin(image.TransformContinuousIndexToPhysicalPoint(((zoom - 1) / 2).tolist()))
    # Average first where voxels merge, or fine scans would come out noisier than coarse ones.
    return resample(sitk.BinShrink(image, np.maximum(zoom, 1).astype(int).tolist()), grid)


def resample(
    image: sitk.Image, grid: sitk.Image, interpolator: int = sitk.sitkLinear
) -> sitk.Image:
    return sitk.Resample(
        image, grid, interpolator=interpolator, useNearestNeighborExtrapolator=True
    )


def likeliest_class(
    probabilities: Iterable[np.ndarray], model_grid: sitk.Image, image: sitk.Image
) -> np.ndarray:
    """Class indices on the image's own grid. One class at a time, so that memory stays bounded."""
    grid = as_3d(image)
    classes = np.zeros(grid.GetSize()[::-1], np.uint8)
    highest = np.zeros(classes.shape, np.float32)
    for index, probability in enumerate(probabilities):
        volume = sitk.GetImageFromArray(probability)
        volume.CopyInformation(model_grid)
        volume = resample(volume, grid)
        classes[sitk.GetArrayViewFromImage(volume) > highest] = index
        np.maximum(highest, sitk.GetArrayViewFromImage(volume), out=highest)
    return classes.reshape(image.GetSize()[::-1])
