"""The constant value with which a scanner fills what lies outside its field of view."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

PADDING_KEY = "padding_value"  # in an image's metadata, where its header states the value
_BELOW_AIR = -1100  # in HU. Scanners pad with values such as -2000 and -3024
_BLENDED_RIM = 2  # voxels, in which an earlier resampling may have mixed padding and air
_IN_PLANE = np.ones((1, 3, 3), bool)


def find_padding(voxels: np.ndarray) -> np.ndarray:
    """True for the voxels of [z, y, x] that have the lowest value and are joined to a corner.

    So it also finds the zeros around an MR image, and air that holds no noise.
    """
    regions, _ = ndimage.label(voxels == voxels.min())
    corners = regions[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    return np.isin(regions, corners[corners > 0])


def fill_padding(image: sitk.Image) -> sitk.Image:
    """A one-channel scan whose padding has the lowest value inside the field of view."""
    voxels = sitk.GetArrayViewFromImage(image)
    volume = voxels.reshape(-1, *voxels.shape[-2:])
    if image.HasMetaDataKey(PADDING_KEY):
        padding = volume == float(image.GetMetaData(PADDING_KEY))
    elif volume.min() < _BELOW_AIR:
        padding = find_padding(volume)
    else:
        return image
    inside = ~ndimage.binary_dilation(padding, _IN_PLANE, _BLENDED_RIM)
    if not (padding.any() and inside.any()):
        return image
    air = volume[inside].min()
    filled = sitk.GetImageFromArray(np.where(padding, air, volume).clip(air).reshape(voxels.shape))
    filled.CopyInformation(image)
    return filled
