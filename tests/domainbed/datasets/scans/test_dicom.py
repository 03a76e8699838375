import os
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy import ndimage
from skimage.draw import polygon2mask

from domainbed.core.errors import UserError
from domainbed.datasets.scans.exports import Export, is_one_export
from domainbed.datasets.scans.files import read_scan
from domainbed.datasets.scans.labels import LabelReader
from domainbed.datasets.scans.outlines import fill_outlines
from domainbed.datasets.scans.padding import PADDING_KEY
from domainbed.datasets.scans.rtstruct_writer import save_structure_set, structure_set
from tests import dicom

SHAPE = (6, 14, 18)


@pytest.fixture
def image():
    scan = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 900, SHAPE, np.int16))
    scan.SetSpacing((1, 2, 3))
    return scan


def voxels(image):
    return sitk.GetArrayFromImage(image)


def geometry(image):
    return (*image.GetSize(), *image.GetSpacing(), *image.GetOrigin(), *image.GetDirection())


def masks_in(folder):
    labels = LabelReader(read_scan(folder), folder, None).exported()
    return {one.name: labels.mask_of(index) for index, one in enumerate(labels.structures)}


def rectangle(image, z, left, right, top, bottom):
    """Around those pixels, ends included."""
    xs, ys = (left - 0.5, right + 0.5), (top - 0.5, bottom + 0.5)
    corners = [(xs[0], ys[0], z), (xs[1], ys[0], z), (xs[1], ys[1], z), (xs[0], ys[1], z)]
    return np.array([image.TransformContinuousIndexToPhysicalPoint(point) for point in corners])


def test_each_slice_has_its_own_slope(image, tmp_path):
    slopes = [1, 0.004, 0.5, 2, 0.25, 0.1]
    dicom.write_series(image, tmp_path, own=lambda z: {"RescaleSlope": slopes[z]})
    assert np.allclose(voxels(read_scan(tmp_path)), voxels(image) * np.reshape(slopes, (-1, 1, 1)))


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0], [1, 3, 5, 0, 2, 4]])
def test_frames_go_by_their_own_positions_and_slopes(image, tmp_path, order):
    slopes = [1, 0.004, 0.5, 2, 0.25, 0.1]
    path = dicom.write_multi_frame(image, tmp_path / "case/scan.dcm", order, slopes)
    for read in (read_scan(path), read_scan(path.parent)):
        assert geometry(read) == pytest.approx(geometry(image))
        assert np.allclose(voxels(read), voxels(image) * np.reshape(slopes, (-1, 1, 1)) - 7)


def test_doses_scouts_repeats_and_other_files_are_passed_over(image, tmp_path):
    slices = dicom.write_series(image, tmp_path / "a/b", PixelPaddingValue=None)
    shutil.copy(slices[0], tmp_path / "again.dcm")
    dose = {"Modality": "RTDOSE", "SOPClassUID": uid.RTDoseStorage}
    dicom.write_series(image, tmp_path, "1.2.6", **dose)
    dicom.write_series(image[:, :, :2], tmp_path, "1.2.7", ImageType=["A", "B", "LOCALIZER"])
    dicom.write_series(image[:, :, :1], tmp_path, "1.2.8", Modality="OT")
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "dose.raw").write_bytes(b"\x08\0" * 99)
    assert np.array_equal(voxels(read_scan(tmp_path)), voxels(image))

    dicom.write_series(image + 1, tmp_path, "1.2.9")
    with pytest.raises(UserError, match="2 image series; give each"):
        read_scan(tmp_path)
    dicom.write_structures(tmp_path / "x", {"a": [rectangle(image, 1, 1, 2, 1, 2)]}, "1.2.9")
    assert np.array_equal(voxels(read_scan(tmp_path)), voxels(image) + 1)


def test_a_stated_padding_value_is_scaled_like_the_voxels(image, tmp_path):
    for path in dicom.write_series(image, tmp_path, RescaleIntercept=-1024):
        header = pydicom.dcmread(path)
        header.add_new("PixelPaddingValue", "SS", -2000)
        header.save_as(path)
    assert float(read_scan(tmp_path).GetMetaData(PADDING_KEY)) == -3024


def test_a_tilted_series_puts_each_voxel_in_its_place(tmp_path):
    """Each pixel holds 20 times its own y in the room."""
    cos, sin = np.cos(0.3), np.sin(0.3)
    rows = np.arange(SHAPE[1])[None, :, None] + np.zeros(SHAPE)
    stored = sitk.GetImageFromArray(np.round(20 * cos * rows))
    dicom.write_series(
        stored,
        tmp_path,
        ImageOrientationPatient=dicom.decimals([1, 0, 0, 0, cos, -sin]),
        own=lambda z: {"ImagePositionPatient": [0, 0, 2 * z]},
    )
    read = read_scan(tmp_path)
    assert read.GetSpacing() == pytest.approx((1, 1, 2 * cos))
    for z in range(6):
        index = read.TransformPhysicalPointToIndex((5, 6 * cos, 2 * z - 6 * sin))
        assert index[2] == z
        assert read[index] == pytest.approx(
            20 * read.TransformIndexToPhysicalPoint(index)[1], abs=1
        )


@pytest.mark.parametrize("kept", [0.95, 0.3, 0.13])
def test_a_cut_end_slice_is_not_dropped_or_filled(image, tmp_path, kept):
    last = dicom.write_series(image, tmp_path)[-1]
    os.truncate(last, int(last.stat().st_size * kept))
    with pytest.raises(UserError, match=f"{last.name} is damaged or cut short"):
        read_scan(tmp_path)


def test_an_empty_dcm_file_is_not_passed_over(image, tmp_path):
    dicom.write_series(image, tmp_path)
    (tmp_path / "last.dcm").touch()
    with pytest.raises(UserError, match=r"last.dcm is damaged"):
        read_scan(tmp_path)


def test_a_structure_set_without_a_preamble_is_found(image, tmp_path):
    path = dicom.write_export(tmp_path, image, {"a": voxels(image) > 800}) / "RT/set.dcm"
    content = pydicom.dcmread(path)
    path.unlink()
    content.preamble = None
    del content.file_meta
    content.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    assert np.array_equal(masks_in(tmp_path)["a"], voxels(image) > 800)


def test_echoes_in_one_series_are_refused(image, tmp_path):
    dicom.write_series(image, tmp_path / "a")
    dicom.write_series(image, tmp_path / "b")
    with pytest.raises(UserError, match="several slices at one place"):
        read_scan(tmp_path)


def test_holes_pieces_and_things_that_enclose_nothing(image, tmp_path):
    dicom.write_series(image, tmp_path)
    ring = [rectangle(image, 2, 1, 9, 1, 9), rectangle(image, 2, 3, 5, 4, 6)]
    piece = rectangle(image, 2, 12, 30, -5, 3)  # it reaches beyond the scan, and is stored twice
    outlines = {
        "Rücken": [*ring, piece, piece, rectangle(image, 40, 1, 2, 1, 2)],
        "Template": [],
        "Isocentre": [np.zeros((1, 3))],
    }
    dicom.write_structures(tmp_path / "deep/down/x", outlines)
    expected = np.zeros(SHAPE, bool)
    expected[2, 1:10, 1:10] = expected[2, :4, 12:] = True
    expected[2, 4:7, 3:6] = False
    masks = masks_in(tmp_path)
    assert list(masks) == ["Rücken"]
    assert np.array_equal(masks["Rücken"], expected)


@pytest.mark.parametrize("seed", range(5))
def test_filling_agrees_with_scikit_image(seed):
    polygon = np.random.default_rng(seed).uniform(-3, 23, (12, 2))
    grid = sitk.Image(20, 16, 1, sitk.sitkUInt8)
    filled = fill_outlines([np.pad(polygon, ((0, 0), (0, 1)))], grid)[0]
    assert np.array_equal(filled, polygon2mask((16, 20), polygon[:, ::-1]))


def test_structure_sets_go_by_uid_and_their_faults_quote_no_header(image, tmp_path):
    dicom.write_series(image, tmp_path)
    outlines = {"a": [rectangle(image, 1, 1, 2, 1, 2)]}

    def fault():
        with pytest.raises(UserError) as raised:
            masks_in(tmp_path)
        assert dicom.STUDY_DATE not in str(raised.value)
        return str(raised.value)

    dicom.write_structures(tmp_path / "other.dcm", outlines, "1.2.6")
    assert "drawn on another image series" in fault()
    own = dicom.write_structures(tmp_path / "own.dcm", outlines)
    assert masks_in(tmp_path)["a"].sum() == 4
    dicom.write_structures(tmp_path / "second.dcm", outlines)
    assert "copying it to labels/CASE.dcm" in fault()
    (tmp_path / "second.dcm").unlink()
    os.truncate(own, own.stat().st_size - 100)
    assert "own.dcm is damaged" in fault()


@pytest.mark.parametrize("seed", range(8))
def test_a_written_structure_set_gives_its_mask_back(image, tmp_path, seed):
    """Noise has holes, islands in holes, and voxels that touch at corners and at the border."""
    random = np.random.default_rng(seed)
    turn = sitk.VersorTransform(random.normal(size=3).tolist(), random.uniform(0, np.pi))
    feet_first = (-1, 0, 0, 0, 1, 0, 0, 0, -1)
    image.SetDirection(turn.GetMatrix() if seed else feet_first)
    image.SetSpacing(random.uniform(0.3, 4, 3).tolist())
    image.SetOrigin(random.uniform(-900, 900, 3).tolist())
    if seed == 1:
        dicom.write_multi_frame(image, tmp_path / "scan.dcm", [5, 4, 3, 2, 1, 0], [1] * 6)
    else:
        dicom.write_series(image, tmp_path)
    field = ndimage.gaussian_filter(random.normal(size=SHAPE), seed % 3)
    classes = np.digitize(field, np.quantile(field, [0.4, 0.7]))
    names, path = ["Blasé", "PTV 70", "absent"], tmp_path / "out.dcm"
    series = Export(tmp_path).series
    save_structure_set(structure_set(classes, names, read_scan(tmp_path), series), path)

    masks = masks_in(tmp_path)
    assert list(masks) == names[:2]
    for index, mask in enumerate(masks.values(), start=1):
        assert np.array_equal(mask, classes == index)
    written = pydicom.dcmread(path)
    assert (written.ApprovalStatus, written.PatientName) == ("UNAPPROVED", dicom.PATIENT_NAME)
    assert written.SeriesInstanceUID != series[0].series_uid
    assert [roi.ROIGenerationAlgorithm for roi in written.StructureSetROISequence] == [
        "AUTOMATIC"
    ] * 3
    kinds = [one.RTROIInterpretedType for one in written.RTROIObservationsSequence]
    assert kinds == ["ORGAN", "PTV", "ORGAN"]
    by_uid = {file.instance_uid: file.header for file in series}
    normal = np.reshape(image.GetDirection(), (3, 3))[:, 2]
    for contour in written.ROIContourSequence[0].ContourSequence:
        reference = contour.ContourImageSequence[0]
        header = by_uid[reference.ReferencedSOPInstanceUID]
        if seed == 1:
            frame = header.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1]
            header = frame.PlanePositionSequence[0]
        assert (
            abs(np.subtract(contour.ContourData[:3], header.ImagePositionPatient) @ normal) < 0.01
        )


def test_one_export_is_told_from_a_folder_of_cases(image, tmp_path):
    masks = {"a": voxels(image) > 800}
    first = dicom.write_export(tmp_path / "first", image, masks)
    assert is_one_export(first)
    assert is_one_export(first / "CT")
    assert not is_one_export(tmp_path)
    dicom.write_export(tmp_path / "second", image, masks)
    assert not is_one_export(tmp_path)
