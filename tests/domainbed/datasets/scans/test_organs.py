import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from domainbed.checks.scans import check_scans
from domainbed.core.errors import UserError
from domainbed.datasets import Volumes
from domainbed.datasets.scans import planning
from domainbed.datasets.scans.files import write_scan
from domainbed.datasets.scans.organ_names import is_helper
from domainbed.datasets.scans.pictures import with_channels
from domainbed.datasets.scans.slicer import as_segmentation
from domainbed.evaluation.scan_scores import score_case, summarise_cases
from tests import dicom
from tests.scans import make_scan

DEFAULTS = {name: hparam.default for name, hparam in Volumes.HPARAMS.items()}
IMAGE, MASK = make_scan(np.random.default_rng(0), shape=(4, 16, 16))
IDS = sitk.GetArrayFromImage(MASK)
BIG, SMALL, BODY = IDS == 1, IDS == 2, np.ones(IDS.shape, bool)


def put(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_scan(image, path)


@pytest.fixture
def root(tmp_path):
    """The domain `a` is for each test to fill."""
    put(IMAGE, tmp_path / "data/b/images/plain.nii")
    return tmp_path / "data"


def export(root, *cases):
    for number, masks in enumerate(cases):
        dicom.write_export(root / f"a/images/{number}", IMAGE, masks, patient=f"MRN{number}")


def planned(root, env=0, **given):
    cases = Volumes(root, [], DEFAULTS).domains[env]
    hparams = DEFAULTS | given
    hparams |= planning.plan_organs(cases, hparams)
    planning.check_domain(cases, hparams)
    return cases, hparams


def classes_of(case, hparams):
    return case.read_classes(case.read_image(), hparams["organs"], hparams["organ_aliases"])


def test_found_organs_leave_out_helpers_and_a_missing_one_is_unknown(root):
    helpers = {"BODY": BODY, "PTV_60": BIG, "zRing": BIG, "Rectum+3mm": SMALL}
    export(root, helpers | {"Rectum": SMALL, "Bladder": BIG}, {"bladder ": BIG, "RECTUM": ~BODY})
    cases, hparams = planned(root)
    assert hparams["organs"] == {"Bladder": 1, "Rectum": 2}
    assert np.array_equal(classes_of(cases[0], hparams), IDS)
    assert [case.known(hparams).tolist() for case in cases] == [[True, True], [True, False]]

    rows = score_case(cases[1], IMAGE, IDS, hparams)
    assert [(row["status"], row["dice"]) for row in rows] == [("found", 1), ("unknown", None)]
    assert rows[0]["true_ml"] == rows[0]["predicted_ml"] == pytest.approx(2 * 35 * 12 / 1000)
    assert summarise_cases(rows)["dice"] == 1
    as_absent = score_case(cases[1], IMAGE, IDS, hparams | {"missing_organs": "absent"})
    assert as_absent[1]["status"] == "invented"


@pytest.mark.parametrize(
    "name",
    [
        "Zygoma",
        "Zunge",
        "Spinal Cord",
        "Femur_L",
        "Corpus",
        "L5",
        "Opt_Nerve",
        "External iliac",
        "Temp_Lobe",
    ],
)
def test_organs_are_no_helpers(name):
    assert not is_helper(name, "AVOIDANCE")
    assert is_helper(name, "SUPPORT")


def test_aliases_and_the_order_of_overlapping_organs(root):
    export(root, {"Femur_L": BIG, "BODY": BODY}, {"lt femur": BIG, "External": BODY, "Hip": SMALL})
    organs = {"body": "external", "femur l": [7, "Lt-Femur", "Hip"]}
    cases, hparams = planned(root, organs=organs)
    assert hparams["organs"] == {"body": 1, "femur l": 7}
    for case in cases:
        assert np.array_equal(classes_of(case, hparams), 1 + BIG)
    _, hparams = planned(root, organs=dict(reversed(organs.items())))
    assert (classes_of(cases[0], hparams) == 2).all()
    assert planning.plan_organs(cases, hparams).items() <= hparams.items()  # as when resumed


def test_a_lone_structure_is_used_whatever_its_name(root):
    export(root, {"GTV_Mass_CT": BIG}, {"Tumour": BIG}, {"GTV_Mass_CT": BIG})
    cases, hparams = planned(root)
    assert hparams["organs"] == {"GTV_Mass_CT": 1}
    assert all(np.array_equal(classes_of(case, hparams), BIG) for case in cases)


@pytest.mark.parametrize(
    ("cases", "organs", "cause"),
    [
        ([{"Bladder": BIG}, {"Rectum": SMALL}], None, "under different names"),
        ([{"Kidney_L": BIG}, {"Kidney_R": SMALL}], None, "under different names"),
        ([{"GTV": BIG, "BODY": BODY}], None, "no organ, only GTV; BODY"),
        ([{"Blase": BIG}], ["bladder"], "they hold Blase. Give aliases"),
        ([{"Femur L": BIG, "femur_l": SMALL}], ["FemurL"], "2 structures named FemurL"),
        ([{"a": BIG}], {"a": 1, "b": "a"}, "answers to several"),
    ],
)
def test_doubtful_names_are_refused(root, cases, organs, cause):
    export(root, *cases)
    with pytest.raises(UserError, match=cause):
        planned(root, organs=organs)


def test_check_data_shows_names_and_suggests_aliases(root):
    export(
        root,
        {"Rectum": SMALL, "Femur_L": BIG, "PTV": BIG},
        {"Rektum": SMALL, "Femur_R": BIG},
        {"Rectum": SMALL, "Lt Femur": BIG},
    )
    findings = check_scans(root, None)
    notes = {title.split()[0]: lines for title, lines in findings.warnings.items()}
    assert json.loads(notes["Names"][0])["organs"] == {
        "Rectum": ["Rektum"],
        "Femur_L": ["Lt Femur"],
        "Femur_R": [],
    }
    assert notes["Target"] == ["PTV"]
    assert "a/1: Rektum, Femur_R" in findings.warnings["Structures of each case"]
    assert "a/0: Femur_R, Lt Femur, Rektum (unknown)" in notes["Cases"]
    assert ["masks with Rectum", "2", "0"] in findings.table


def test_slicer_segments_go_by_name_whether_cropped_or_layered(root):
    exchanged = sitk.ChangeLabel(MASK, {1: 2, 2: 1})
    layered = sitk.Compose(MASK == 1, MASK == 2)
    layered.SetMetaData("Segment0_Name", "Bladder")
    layered.SetMetaData("Segment1_Name", "Rectum")
    masks = [
        as_segmentation(MASK, {"bladder": 1, "rectum": 2}),
        as_segmentation(
            sitk.DICOMOrient(exchanged[1:, 1:, 2:], "RAS"), {"rectum": 1, "bladder": 2}
        ),
        layered,
        as_segmentation(MASK, {"Segment_1": 1, "Segment_2": 2}),
    ]
    for number, mask in enumerate(masks):
        put(IMAGE, root / f"a/images/{number}.nrrd")
        put(mask, root / f"a/labels/{number}.seg.nrrd")
    cases, hparams = planned(root, organs=["bladder", "rectum"])
    assert all(np.array_equal(classes_of(case, hparams), IDS) for case in cases)

    masks[0].SetOrigin((1, 0, 0))
    put(masks[0], root / "a/labels/0.seg.nrrd")
    with pytest.raises(UserError, match=r"0.seg.nrrd.*1.00 mm off"):
        planned(root)


def test_segments_that_no_organ_is_named_after_go_by_their_ids(root):
    put(IMAGE, root / "a/images/0.nrrd")
    put(as_segmentation(MASK, {"Blase": 1, "Darm": 2}), root / "a/labels/0.nrrd")
    for organs in (["bladder", "rectum"], {"organ 1": 1, "organ 2": 2}, None):
        (case,), hparams = planned(root, organs=organs)
        assert np.array_equal(classes_of(case, hparams), IDS)
    assert list(hparams["organs"]) == ["Blase", "Darm"]


def test_plain_masks_can_leave_an_organ_unknown(root):
    for number in range(3):
        put(IMAGE, root / f"a/images/{number}.nii")
    put(MASK == 1, root / "a/labels/0.nii")
    put(MASK == 2, root / "a/labels/1/Rectum.nii")
    put(MASK == 9, root / "a/labels/2/bladder.nii")
    expected = {"auto": ["TT", "FT", "TF"], "unknown": ["TF", "FT", "FF"], "absent": ["TT"] * 3}
    for rule, known in expected.items():
        cases, hparams = planned(root, organs=["bladder", "rectum"], missing_organs=rule)
        assert ["".join(str(k)[0] for k in case.known(hparams)) for case in cases] == known
    assert np.array_equal(classes_of(cases[1], hparams), 2 * SMALL)


@pytest.mark.parametrize(
    "labels", [{"background": 0, "PZ": 1, "GTV": 2}, {"0": "background", "1": "PZ", "2": "GTV"}]
)
def test_an_nnunet_folder_by_itself_and_as_a_site(root, labels):
    for name in (
        "imagesTr/p_001_0000",
        "imagesTr/p_001_0001",
        "imagesTs/q_0000",
        "imagesTs/q_0001",
    ):
        put(IMAGE, root / f"a/{name}.nii.gz")
    put(MASK, root / "a/labelsTr/p_001.nii.gz")
    (root / "a/dataset.json").write_text(json.dumps({"labels": labels}), "utf-8-sig")
    alone = Volumes(root / "a", [0], DEFAULTS)
    assert (alone.domain_names, alone.sizes(), alone.num_channels) == (["test", "train"], [1, 1], 2)
    (case,), hparams = planned(root)
    assert (case.name, hparams["organs"]) == ("p_001", {"PZ": 1, "GTV": 2})
    with pytest.raises(UserError, match=r"plain.nii has 1 channel"):
        _ = Volumes(root, [1], DEFAULTS).num_channels


def test_numbered_cases_are_not_channels(root):
    for name in ("a/images/p_0000", "a/images/p_0001", "b/images/q_0000", "b/images/q_0001"):
        put(IMAGE, root / f"{name}.nii")
    put(MASK, root / "a/labels/p_0000.nii")
    assert Volumes(root, [1], DEFAULTS).sizes() == [2, 3]


def test_colour_pictures_with_masks_of_255(root):
    for kind, pixels in (
        ("images", np.stack([IDS[3]] * 3, -1)),
        ("labels", BIG[3] * np.uint8(255)),
    ):
        (root / "a" / kind).mkdir(parents=True)
        Image.fromarray(pixels).save(root / "a" / kind / "0.png")
    (case,), hparams = planned(root)
    prepared = case.prepared(hparams | {"spacing": [1, 1, 1]})
    assert prepared.array("image").shape == (3, 1, 16, 16)
    assert np.array_equal(prepared.array("classes")[0], BIG[3])


def test_a_grey_picture_among_colour_ones_is_the_same_picture(root):
    (root / "a/images").mkdir(parents=True)
    Image.fromarray(IDS[3]).save(root / "a/images/grey.png")
    Image.fromarray(IDS[3]).convert("RGB").save(root / "a/images/rgb.png")
    grey, colour = Volumes(root, [], DEFAULTS).domains[0]
    assert grey.survey == colour.survey
    assert np.array_equal(sitk.GetArrayFromImage(with_channels(colour.read_image(), 1)), IDS[3])


def test_a_spacing_that_would_fill_the_memory_is_refused(root):
    export(root, {"a": BIG})
    cases, hparams = planned(root)
    with pytest.raises(UserError, match="32000 x 32000 x 12000 voxels"):
        planning.plan(cases, hparams | {"spacing": [0.001] * 3})
    with pytest.raises(UserError, match="has more than 134,217,728 voxels"):
        planning.plan(cases, hparams | {"patch_size": [2**20] * 3})
