import numpy as np
import pytest
import SimpleITK as sitk

from domainbed.datasets.scans.padding import PADDING_KEY, fill_padding, find_padding

RADIUS = np.hypot(*np.mgrid[:4, -24:24, -24:24][1:])


def ct(padding):
    """Synthetic: a body with a pocket of gas, in air, in a round field of view."""
    return np.select([RADIUS < 3, RADIUS < 12, RADIUS < 22], [-1000, 40, -1000], padding)


def filled(voxels, **metadata):
    image = sitk.GetImageFromArray(voxels.astype(np.int16))
    for key, value in metadata.items():
        image.SetMetaData(key, str(value))
    return sitk.GetArrayFromImage(fill_padding(image))


@pytest.mark.parametrize("padding", [-1000, -2000, -3024, -32768])
def test_padding_becomes_air(padding):
    assert np.array_equal(filled(ct(padding)), ct(-1000))
    assert np.array_equal(filled(ct(padding)[0]), ct(-1000)[0])


def test_a_blended_rim_and_a_stated_value_become_air_too():
    blended = np.where((RADIUS >= 21) & (RADIUS < 22), -2100, ct(-3024))
    assert np.array_equal(filled(blended), ct(-1000))
    assert np.array_equal(filled(ct(4000), **{PADDING_KEY: 4000}), ct(-1000))


def test_only_what_is_joined_to_a_corner_is_padding():
    assert np.array_equal(find_padding(ct(-1000)), RADIUS >= 12)
    noise = np.random.default_rng(0).integers(-4000, 4000, RADIUS.shape)
    assert np.array_equal(filled(noise), noise)
