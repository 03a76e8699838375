import csv
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from domainbed.datasets.scans import cases, planning
from domainbed.datasets.scans.splits import flatten
from domainbed.scripts import collect_results
from tests.helpers import (
    assert_same_models,
    prepare_run,
    refusal,
    run_train,
    with_hparams,
)
from tests.scans import make_scan_tree


def edit(path, change):
    image = sitk.ReadImage(path)
    sitk.WriteImage(change(image) or image, path)


@pytest.mark.draws
def test_results_by_case_and_organ(on_scans, scans, tmp_path):
    for kind in ("images", "labels"):
        (scans / "cbct" / kind / "case0.nii.gz").rename(scans / "cbct" / kind / "=1+$x$.nii.gz")
    (scans / "cbct/labels/case3.nii.gz").unlink()
    flags = with_hparams(on_scans, organs=["bright", "dark"], lr=0.03)
    summary = run_train(folder := tmp_path / "run", **flags | {"steps": 120, "checkpoint_freq": 99})

    assert (summary["selection"], summary["step"]) == ("last step", 119)
    assert summary["transductive"]
    rows = list(csv.DictReader((folder / "cases.csv").read_text().splitlines()))
    assert [(row["case"], row["organ"]) for row in rows] == [
        (case, organ) for case in ("'=1+$x$", "case1", "case2") for organ in ("bright", "dark")
    ]
    score = summary["test"]["cbct"]
    assert score["dice"] == pytest.approx(np.mean([float(row["dice"]) for row in rows]))
    assert score["dice"] > 0.9
    assert (score["cases"], score["missed"]) == (3, 0)
    for name in ("contours.png", "curves.png"):
        Image.open(folder / name).verify()


@pytest.mark.parametrize("algorithm", ["UNet", "DANN_UNet"])
def test_target_labels_touch_neither_training_nor_selection(on_scans, scans, tmp_path, algorithm):
    flags = on_scans | {"algorithm": algorithm}
    labelled = run_train(tmp_path / "labelled", **flags)
    shutil.rmtree(scans / "cbct/labels")
    if algorithm == "UNet":  # nor do the target's images, or its geometry
        for path in scans.glob("cbct/images/*"):
            edit(path, lambda image: image[::2, ::2, :] * -1)
    unlabelled = run_train(tmp_path / "unlabelled", **flags)
    assert (unlabelled["test"], unlabelled["step"]) == ({}, labelled["step"])
    assert_same_models(tmp_path / "labelled", tmp_path / "unlabelled")


@pytest.mark.parametrize("supervised", [False, True])
def test_cases_that_are_set_aside_are_never_scored(on_scans, tmp_path, supervised):
    extra = {"algorithm": "UNet", "target_supervised": True} if supervised else {}
    run = prepare_run(tmp_path / "run", **on_scans | extra, uda_holdout_fraction=0.5)
    summary, splits = run.execute(), run.splits
    seen = flatten(splits.training) + flatten(splits.adaptation)
    assert not [
        case for case in flatten(splits.scored) + flatten(splits.validation) if case in seen
    ]
    assert len(flatten(splits.training)) == 4 + 2 * supervised
    assert summary["test"]["cbct"]["cases"] == 2
    assert not summary["transductive"]
    assert ("upper bound" in summary["setting"]) == supervised


@pytest.mark.parametrize(
    ("suffix", "shape", "hparams", "patch"),
    [
        (".nrrd", (8, 16, 16), {"spatial_dims": 2}, [16, 16, 1]),
        (".mha", (16, 16), {}, [16, 16, 1]),
        (".npy", (8, 16, 16), {"npy_spacing": [3, 2, 2], "patch_size": [8, 8, 12]}, [8, 8, 12]),
        (".nii", (7, 15, 17), {"intensity_window": [-150, 150], "unet_norm": "none"}, [18, 16, 8]),
    ],
)
def test_other_formats_and_shapes(on_scans, tmp_path, suffix, shape, hparams, patch):
    root = make_scan_tree(tmp_path / "other", suffix, shape=shape)
    flags = with_hparams(on_scans, **hparams) | {"data_dir": root, "skip_model_save": True}
    summary = run_train(tmp_path / "run", **flags)
    assert (summary["patch_size"], summary["test"]["cbct"]["cases"]) == (patch, 4)
    assert not list((tmp_path / "run").glob("model*"))


def test_a_large_ct_is_planned_coarser_so_that_a_patch_sees_enough(on_scans, tmp_path):
    run = prepare_run(tmp_path, **on_scans)
    case = flatten(run.splits.training)[0]
    case.survey.update(size=[512, 512, 300], spacing=[0.8, 0.8, 1.0])
    planned = planning.plan([case], run.hparams | {"spacing": None, "patch_size": None})
    assert planned["spacing"] == pytest.approx([1.85] * 3, abs=0.06)
    assert np.prod(planned["patch_size"]) == pytest.approx(128 * 128 * 64, rel=0.05)


def test_scans_are_read_once_and_again_after_a_change(on_scans, scans, tmp_path, monkeypatch):
    before = prepare_run(tmp_path, **on_scans).start().fingerprint
    read, read_image = set(), cases.Case.read_image
    monkeypatch.setattr(cases.Case, "read_image", lambda c: read.add(c.name) or read_image(c))
    edit(scans / "ct/labels/case1.nii.gz", lambda mask: mask * (mask == 1))
    assert prepare_run(tmp_path, **on_scans).start().fingerprint != before
    assert read == {"case1"}


@pytest.mark.parametrize(
    "store", [lambda mask: 255 * mask, lambda mask: sitk.Cast(mask, sitk.sitkFloat32) * 0.9999999]
)
def test_masks_of_255_or_floats_read_like_clean_ones(on_scans, scans, tmp_path, store):
    for path in scans.glob("*/labels/*"):
        edit(path, lambda mask: mask == 1)
    clean = run_train(tmp_path / "clean", **on_scans)
    for path in scans.glob("*/labels/case[0-2]*"):
        edit(path, store)
    assert run_train(tmp_path / "odd", **on_scans)["test"] == clean["test"]
    assert_same_models(tmp_path / "clean", tmp_path / "odd")


MASK, IMAGE = "ct/labels/case1.nii.gz", "ct/images/case1.nii.gz"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: edit(root / MASK, lambda m: m.SetOrigin((0, 0, 3))), "3.00 mm off"),
        (lambda root: edit(root / MASK, lambda m: m[:, :, :-1]), "(16, 16, 7) voxels"),
        (lambda root: edit(root / MASK, lambda m: m * 7), "holds 7, which is none of"),
        (lambda root: edit(root / MASK, lambda m: sitk.Cast(m, sitk.sitkFloat32) / 2), "holds 0.5"),
        (lambda root: edit(root / MASK, lambda m: sitk.Cast(m, sitk.sitkInt16) - 1), "holds -1"),
        (lambda root: edit(root / IMAGE, lambda image: image * float("nan")), "NaN"),
        (lambda root: (root / IMAGE).write_text("hello"), "cannot read"),
        (lambda root: (root / IMAGE).unlink(), "has no image"),
        (lambda root: (root / MASK).unlink(), "has no mask"),
    ],
)
def test_a_faulty_case_is_named_before_training(on_scans, scans, tmp_path, damage, cause):
    damage(scans)
    message = refusal(tmp_path / "run", **with_hparams(on_scans, organs=["bright", "dark"]))
    assert cause in message
    assert "case1.nii.gz" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "hparams", "cause"),
    [
        ({}, {"lz": 4}, "lz must be at most 3"),
        ({}, {"patch_size": [15, 16, 8]}, "try [16, 16, 8]"),
        ({}, {"organs": {"liver": 5}}, "no source mask holds liver"),
        ({}, {"spacing": 2}, "a list of 2 or 3 numbers"),
        ({}, {"unet_norm": "batch"}, "one of instance"),
        ({"target_supervised": True}, {}, "set them aside"),
        ({"algorithm": "UNet", "holdout_fraction": 0.1}, {}, "--selection last"),
        ({"algorithm": "UNet", "task": "domain_adaptation"}, {}, "UNet cannot adapt"),
        ({"algorithm": "ERM", "dataset": "Volumes"}, {}, "Volumes is for segmentation"),
    ],
)
def test_bad_settings(on_scans, tmp_path, flags, hparams, cause):
    assert cause in refusal(tmp_path / "run", **with_hparams(on_scans, **hparams) | flags)


@pytest.mark.slow
def test_with_no_data_it_adapts_to_the_phantom(tmp_path):
    summary = run_train(tmp_path, algorithm="dann-unet")
    assert summary["test"]["CBCT"]["dice"] >= 0.8
    assert "synthetic" in (tmp_path / "out.txt").read_text()
    collect_results.main(["--input_dir", str(tmp_path), "--html"])
    assert "PelvicPhantom (synthetic)" in (tmp_path / "results.txt").read_text()
    assert "HD95 in mm" in (tmp_path / "report.html").read_text("utf-8")
