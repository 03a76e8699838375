import csv
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import domainbed
from domainbed.datasets.scans.files import write_scan
from domainbed.scripts import predict
from tests.helpers import (
    GOLDEN,
    as_argv,
    command_refusal,
    file_contents,
    run_train,
    with_hparams,
)
from tests.scans import write_dicom_series


@pytest.fixture
def run_dir(on_scans, tmp_path):
    flags = with_hparams(on_scans, organs={"dark": 2}, ignore_other_labels=True, lr=0.03)
    run_train(tmp_path / "run", **flags | {"algorithm": "UNet", "steps": 80, "checkpoint_freq": 99})
    return tmp_path / "run"


def geometry(image):
    return (*image.GetSize(), *image.GetSpacing(), *image.GetOrigin(), *image.GetDirection())


def overlap(first, second):
    second = sitk.Resample(second, first, interpolator=sitk.sitkNearestNeighbor)
    first, second = (sitk.GetArrayFromImage(mask) == 2 for mask in (first, second))
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_masks_overlay_their_scans_and_never_replace_a_file(run_dir, scans, tmp_path):
    image, truth = (sitk.ReadImage(scans / f"cbct/{k}/case0.nii.gz") for k in ("images", "labels"))
    (inputs := tmp_path / "new").mkdir()
    write_scan(sitk.DICOMOrient(image, "IAR") * 7 + 1000, inputs / "turned.nrrd")
    write_scan(sitk.Expand(image, (2, 3, 1), sitk.sitkNearestNeighbor), inputs / "fine.nii")
    write_dicom_series(sitk.Cast(image, sitk.sitkInt16), inputs / "series")
    flags = {"run_dir": run_dir, "input": inputs, "output": tmp_path / "masks"}
    shutil.rmtree(scans)
    predict.main(as_argv(flags))

    for name in ("turned.nrrd", "fine.nii", "series.nii.gz"):
        mask = sitk.ReadImage(tmp_path / "masks" / name)
        scan = image if "series" in name else sitk.ReadImage(inputs / name)
        assert geometry(mask) == pytest.approx(geometry(scan))
        assert overlap(truth, mask) > 0.9

    before = file_contents(inputs)
    assert "pass --overwrite" in command_refusal(predict, **flags)
    assert "is an input" in command_refusal(predict, **flags | {"output": inputs}, overwrite=True)
    assert file_contents(inputs) == before
    (inputs / "bad.nii").touch()
    assert "wrote 3 of 4 masks" in command_refusal(predict, **flags, overwrite=True)


def test_a_real_ct_and_its_flipped_and_oblique_copies_get_the_same_mask(run_dir, reference):
    segment = domainbed.load(run_dir)
    segment.algorithm.predict = lambda x: torch.cat([torch.full_like(x, 0), x], dim=1) * 20
    segment.algorithm.hparams.update(patch_size=[96, 96, 64], intensity_window=[-1000, 0])
    ct = sitk.ReadImage(reference / "data/pelvis_ct/ct.nii.gz")
    mask = segment(ct)
    assert overlap(mask, 2 * (ct > -500)) > 0.99  # it thresholds, so the mask is the body

    oblique = sitk.Image(ct)
    turn = sitk.VersorTransform((1, 2, 3), 0.3)
    direction = np.reshape(turn.GetMatrix(), (3, 3)) @ np.reshape(ct.GetDirection(), (3, 3))
    oblique.SetDirection(direction.ravel())
    oblique_mask, flipped_mask = segment(oblique), segment(flipped := sitk.DICOMOrient(ct, "ILP"))
    assert geometry(oblique_mask) == geometry(oblique)
    assert geometry(flipped_mask) == geometry(flipped)
    oblique_mask.CopyInformation(ct)
    assert min(overlap(mask, oblique_mask), overlap(mask, flipped_mask)) > 0.999


def test_images_get_a_table_without_the_translator(on_tree, tree, tmp_path):
    run_train(tmp_path / "run", **on_tree | {"algorithm": "MBDG_Reg", "steps": 30})
    shutil.rmtree(tmp_path / "cache")
    flags = {"run_dir": tmp_path / "run", "input": tree / "west", "output": tmp_path / "out.csv"}
    predict.main(as_argv(flags | {"weights": "last"}))
    rows = list(csv.DictReader(flags["output"].read_text().splitlines()))
    assert len(rows) == 16
    for row in rows:
        assert f"/{row['label']}/" in row["path"]
        assert float(row["p(flat)"]) + float(row["p(tall)"]) == pytest.approx(1, abs=1e-5)


def test_an_outside_algorithm_predicts_in_the_layout_that_it_trained_in(tree, tmp_path):
    algorithm, hparams = "tests.outside_algorithms:ViewsFeatureMaps", {"cnn_width": 8}
    run_train(tmp_path / "run", dataset="Debug28", algorithm=algorithm, steps=1, hparams=hparams)
    flags = {"run_dir": tmp_path / "run", "input": tree / "west", "output": tmp_path / "out.csv"}
    predict.main(as_argv(flags))
    assert len(flags["output"].read_text("utf-8").splitlines()) == 1 + 16


@pytest.mark.parametrize("name", ["ERM", "Fish", "GroupDRO", "DANN", "MBDG_Reg", "ERMPlusPlus"])
def test_a_model_file_in_domainbeds_layout_loads(tmp_path, name):
    """The original's own initial weights, with the extra keys and numpy scalars of its files."""
    case = json.loads((GOLDEN / f"updates/{name}.json").read_text())
    arrays = np.load(GOLDEN / f"updates/{name}.npz")
    weights = {k[5:]: torch.from_numpy(v) for k, v in arrays.items() if k.startswith("init/")}
    weights |= {"G._gen_A.x": torch.ones(1), "network_inner.net.1.bias": torch.ones(3)}
    content = {
        "args": {"algorithm": name},
        "model_input_shape": (6,),
        "model_num_classes": 3,
        "model_num_domains": 3,
        "model_hparams": case["hparams"] | {"mlp_width": np.int64(8)},
        "model_dict": weights | ({"q": torch.ones(3)} if name == "GroupDRO" else {}),
    }
    torch.save(content, tmp_path / "model.pkl")
    logits = domainbed.load(tmp_path)(torch.from_numpy(arrays["x"][0]).flatten(0, 1))
    loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(arrays["y"][0]).flatten())
    erm = json.loads((GOLDEN / "updates/ERM.json").read_text())
    if not name.startswith("MBDG"):  # all others start from ERM's weights
        assert loss.item() == pytest.approx(erm["returned"][0]["loss"], abs=1e-5)
    assert logits.shape == (24, 3)


def test_an_algorithm_that_reads_its_batch_gets_mixed_ones_and_keeps_its_rows(tree, tmp_path):
    hparams = {"image_size": 16, "cnn_width": 8, "batch_size": 4, "lr": 0.003}
    flags = {"dataset": "ImageFolder", "data_dir": tree, "steps": 40, "selection": "last"}
    run_train(tmp_path / "run", **flags, algorithm="ARM", hparams=hparams)
    argv = ["--run_dir", tmp_path / "run", "--input", tree / "east", "--output", tmp_path / "t.csv"]
    predict.main(list(map(str, argv)))
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert [row["path"] for row in rows] == sorted(map(str, tree.glob("east/*/*")))
    assert [row["label"] for row in rows] == ["flat"] * 8 + ["tall"] * 8
