import gzip
import os
import resource

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from domainbed.core.errors import UserError
from domainbed.datasets.scans.files import find_scans, read_channels, read_scan, write_scan
from domainbed.datasets.scans.labels import LabelReader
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
    write_scan(image, tmp_path / "case.mha")
    with pytest.raises(UserError, match="are both the case"):
        find_scans(tmp_path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_that_does_not_fit_on_the_disk_is_not_left_behind(image, tmp_path, suffix):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        with pytest.raises(UserError, match=f"cannot write .*case{suffix}"):
            write_scan(image, tmp_path / f"case{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.glob("*case*"))


def place(path, codes, sform):
    with path.open("r+b") as file:
        file.seek(252)
        file.write(np.array(codes, "<i2").tobytes())
        file.seek(280)
        file.write(np.array(sform, "<f4").tobytes())


def test_a_mask_has_its_scans_qform_and_sform_and_may_have_only_the_sform(image, tmp_path):
    moved = [[-2, 0, 0, 15], [0, -2, 0, 15], [0, 0, 3, 15]]
    write_scan(image, scan := tmp_path / "scan.nii")
    place(scan, (1, 2), moved)
    mask = read_scan(scan) > 50
    write_scan(mask, tmp_path / "mask.nii.gz", placed_like=scan)
    written = gzip.decompress((tmp_path / "mask.nii.gz").read_bytes())
    assert written[252:328] == scan.read_bytes()[252:328]

    write_scan(mask, path := tmp_path / "mask.nii")
    place(path, (0, 2), moved)
    labels = LabelReader(read_scan(scan), scan, None).read(path, {})
    assert np.array_equal(labels.ids, sitk.GetArrayFromImage(mask))


def test_a_slight_skew_is_read_and_a_tilt_is_named(image, tmp_path):
    write_scan(image, path := tmp_path / "scan.nii")
    place(path, (0, 2), [[2, 0, 0, 0], [0, 2, 0.003, 0], [0, 0, 3, 0]])
    assert read_scan(path).GetSpacing() == pytest.approx((2, 2, 3), abs=1e-4)
    assert "ITK_NIFTI_SFORM_PERMISSIVE" not in os.environ
    place(path, (0, 2), [[2, 0, 0, 0], [0, 2, 0.8, 0], [0, 0, 3, 0]])
    with pytest.raises(UserError, match="gantry tilt"):
        read_scan(path)


def test_channels_are_files_a_fourth_axis_or_a_vector(image, tmp_path):
    second = image * 2
    expected = np.stack([sitk.GetArrayFromImage(one) for one in (image, second)], axis=-1)
    write_scan(image, tmp_path / "a_0000.nii")
    write_scan(sitk.DICOMOrient(second, "IAR"), tmp_path / "a_0001.nrrd")
    sitk.WriteImage(sitk.JoinSeries(image, second), tmp_path / "b.nii.gz")
    write_scan(sitk.Compose(image, second), tmp_path / "c.mha")
    for names in (["a_0000.nii", "a_0001.nrrd"], ["b.nii.gz"], ["c.mha"]):
        read = read_channels([tmp_path / name for name in names], None)
        assert np.array_equal(sitk.GetArrayFromImage(read), expected)
    write_scan(image[:, :, 1:], tmp_path / "a_0001.nrrd")
    with pytest.raises(UserError, match=r"a_0001.nrrd: it has \(16, 16, 7\) voxels"):
        read_channels([tmp_path / "a_0000.nii", tmp_path / "a_0001.nrrd"], None)


def test_pictures_keep_their_values(tmp_path):
    random = np.random.default_rng(0)
    colour = random.integers(0, 256, (6, 9, 3), dtype=np.uint8)
    deep = random.integers(0, 4096, (6, 9), dtype=np.uint16)
    Image.fromarray(colour).convert("RGBA").save(tmp_path / "colour.png")
    planes = np.moveaxis(colour, 2, 0)
    tifffile.imwrite(tmp_path / "colour.tif", planes, photometric="rgb", planarconfig="separate")
    Image.fromarray(deep).save(tmp_path / "deep.PNG")
    tifffile.imwrite(tmp_path / "deep.tiff", ~deep, photometric="miniswhite", byteorder=">")
    for pattern, pixels in (("colour.*", colour), ("deep.*", deep)):
        for path in tmp_path.glob(pattern):
            assert np.array_equal(sitk.GetArrayFromImage(read_scan(path)), pixels)
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([deep] * 5))
    with pytest.raises(UserError, match="stack of pages"):
        read_scan(tmp_path / "stack.tif")


def test_a_picture_mask_gives_its_ids_or_a_remedy(tmp_path):
    ids = np.random.default_rng(0).integers(0, 3, (6, 9), dtype=np.uint8)
    reader = LabelReader(sitk.Image(9, 6, sitk.sitkUInt8), tmp_path / "scan.png", None)
    palette = Image.fromarray(ids)
    palette.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    for picture in (palette, Image.fromarray(ids).convert("RGB")):
        picture.save(tmp_path / "mask.png")
        assert np.array_equal(reader.read(tmp_path / "mask.png", {}).ids[0], ids)
    for name, cause in (("mask.png", "holds colours"), ("mask.jpg", "save it as PNG")):
        palette.convert("RGB").save(tmp_path / name)
        with pytest.raises(UserError, match=cause):
            reader.read(tmp_path / name, {})


def test_a_preview_among_volumes_is_no_case(image, tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "preview.png")
    assert list(find_scans(tmp_path)) == ["preview"]
    write_scan(image, tmp_path / "case.nii")
    assert list(find_scans(tmp_path)) == ["case"]
