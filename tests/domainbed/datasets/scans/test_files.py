import os

import numpy as np
import pytest
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.datasets.scans.files import find_scans, read_scan, write_scan
from tests.scans import make_scan, write_dicom_series

FORMATS = [".nii.gz", ".nii", ".nrrd", ".mha", ".npy"]


@pytest.fixture
def image():
    return make_scan(np.random.default_rng(0))[0]


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_scan(image, tmp_path, suffix):
    write_scan(image, tmp_path / f"a.b{suffix}")
    (tmp_path / "notes.txt").touch()
    (tmp_path / f"._a.b{suffix}").touch()
    assert list(find_scans(tmp_path)) == ["a.b"]
    read = read_scan(tmp_path / f"a.b{suffix}", npy_spacing=[3, 2, 2])
    assert read.GetSpacing() == (2, 2, 3)
    assert np.array_equal(sitk.GetArrayViewFromImage(read), sitk.GetArrayViewFromImage(image))


@pytest.mark.parametrize("suffix", FORMATS)
def test_nan_and_missing_data_are_never_read_as_zeros(image, tmp_path, suffix):
    write_scan(image, path := tmp_path / f"case{suffix}")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(UserError, match=f"cannot read .*case{suffix}"):
        read_scan(path, [1, 1, 1])
    image[3, 3, 3] = float("nan")
    write_scan(image, path)
    with pytest.raises(UserError, match="NaN"):
        read_scan(path, [1, 1, 1])


def test_dicom_slices_go_by_position_and_a_gap_is_refused(image, tmp_path):
    image = sitk.Cast(image, sitk.sitkInt16)
    slices = write_dicom_series(image, tmp_path / "case")
    read = read_scan(tmp_path / "case")
    assert read.GetSpacing() == (2, 2, 3)
    assert np.array_equal(sitk.GetArrayViewFromImage(read), sitk.GetArrayViewFromImage(image))
    slices[3].unlink()
    with pytest.raises(UserError, match="unevenly spaced"):
        read_scan(tmp_path / "case")


def test_ambiguous_scans_are_refused(image, tmp_path):
    write_scan(image, tmp_path / "case.npy")
    with pytest.raises(UserError, match="state npy_spacing"):
        read_scan(tmp_path / "case.npy")
    write_scan(sitk.Compose(image, image), tmp_path / "case.mha")
    with pytest.raises(UserError, match="several channels"):
        read_scan(tmp_path / "case.mha")
    with pytest.raises(UserError, match="are both the case"):
        find_scans(tmp_path)
