"""From a planning system's folders to a structure set and its scores, with the commands alone."""

import csv
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image

import domainbed
from domainbed.datasets.scans.files import read_scan, write_scan
from domainbed.evaluation.ensemble import Ensemble, make_ensemble
from domainbed.scripts import evaluate, predict
from tests import dicom
from tests.helpers import command_refusal, file_contents
from tests.scans import make_scan, make_scan_tree

SMALL = {"unet_levels": 2, "unet_width": 8, "batch_size": 1, "lr": 0.03}


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Synthetic exports in which a third of the cases lack their rectum."""
    root, random = tmp_path_factory.mktemp("planning"), np.random.default_rng(0)
    for domain, count in (("ct", 6), ("cbct", 2)):
        for number in range(count):
            image, mask = make_scan(random)
            ids = sitk.GetArrayFromImage(mask)
            masks = {("Bladder", "Blase")[number % 2]: ids == 1, "PTV": ids > 0}
            if number % 3 != 1:
                masks["RECTUM"] = ids == 2
            folder = root / "data" / domain / "images" / f"case{number}"
            dicom.write_export(folder, image, masks, patient=f"MRN471{number}")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        summary = domainbed.train(
            algorithm="UNet",
            data_dir=root / "data",
            test_envs="cbct",
            paired=True,
            folds=3,
            steps=120,
            checkpoint_freq=200,
            device="cpu",
            output_dir=root / "run",
            hparams=SMALL | {"organs": {"bladder": "blase", "rectum": 5}},
        )
    return root, summary


def test_an_organ_is_learned_from_some_cases_and_no_header_reaches_the_run(trained):
    root, summary = trained
    assert summary["paired"]
    assert summary["test"]["cbct"]["organs"]["rectum"]["dice"] > 0.8
    assert [row["status"] for row in table(root / "run/cases.csv")] == ["found"] * 3 + ["unknown"]
    rows = table(root / "run/splits.csv")
    assert sorted(row["split"] for row in rows) == ["test"] * 2 + ["train"] * 4 + ["validation"] * 2
    assert [row["group"] for row in rows[:3]] == ["patient-001", "patient-002", "patient-001"]
    for content in file_contents(root / "run").values():
        for secret in (b"MRN471", b"cret^Name", dicom.STUDY_DATE.encode()):
            assert secret not in content


def test_every_format_scores_like_the_model(trained, tmp_path):
    root, summary = trained
    site = root / "data/cbct"
    scores = domainbed.evaluate(run_dir=root / "run", input=site, output=tmp_path / "model")
    assert scores["domains"] == summary["test"]
    organs = '{"bladder": ["Blase"], "rectum": 5}'
    for name, suffix in (("mask", ".nii.gz"), ("rtstruct", ".dcm"), ("seg.nrrd", ".seg.nrrd")):
        masks = tmp_path / name
        domainbed.predict(run_dir=root / "run", input=site / "images", output=masks, format=name)
        assert {path.name for path in masks.iterdir()} == {
            f"case0{suffix}",
            f"case1{suffix}",
            "volumes.csv",
        }
        scores = domainbed.evaluate(predictions=masks, input=site, output=masks, organs=organs)
        assert scores["domains"] == summary["test"]
    predicted, scored = (
        {(row["case"], row["organ"]): row[column] for row in table(masks / file)}
        for file, column in (("volumes.csv", "volume_ml"), ("cases.csv", "predicted_ml"))
    )
    assert predicted == scored
    flags = {"predictions": tmp_path / "mask", "input": site, "output": tmp_path / "no"}
    assert "with --organs" in command_refusal(evaluate, **flags)


def test_scans_that_the_run_saw_are_not_scored_as_new(trained, tmp_path):
    flags = {"run_dir": trained[0] / "run", "input": trained[0] / "data", "output": tmp_path / "o"}
    assert "on 6 of these 8 scans" in command_refusal(evaluate, **flags)
    assert list(domainbed.evaluate(**flags, copies="drop")["domains"]) == ["cbct"]


def test_odd_scans_are_flagged_and_the_table_grows(trained, tmp_path):
    root, _ = trained
    flags = {"run_dir": root / "run", "output": tmp_path / "out"}
    image = read_scan(root / "data/cbct/images/case0")
    domainbed.predict(**flags, input=root / "data/cbct/images/case0")
    (inputs := tmp_path / "new").mkdir()
    write_scan(image * 7 + 1000, inputs / "=bright.nii")
    write_scan(image[:, :, ::2], inputs / "thick.nii")
    write_scan(image * 0, inputs / "blank.nii")
    for _ in range(2):
        domainbed.predict(**flags, input=inputs, overwrite=True)

    rows = table(tmp_path / "out/volumes.csv")
    assert (len(rows), rows[-1]["case"], rows[-1]["flags"]) == (4 * 2, "case0", "")
    unusual = {row["case"]: row["flags"].partition("unusual ")[2] for row in rows}
    assert unusual == {
        "case0": "",
        "'=bright": "intensity",
        "thick": "spacing",
        "blank": "intensity",
    }
    assert "is none" in command_refusal(predict, **flags, input=inputs, format="rtstruct")


def stand_in(trained, logits, **hparams):
    """A model whose network is a formula."""
    model = domainbed.load(trained[0] / "run")
    model.algorithm.predict = lambda x: torch.cat(logits(x), dim=1)
    model.hparams |= {"intensity_window": [-100, 100], "one_piece_organs": []} | hparams
    return model


def test_an_ensemble_averages_by_organ_name_on_one_grid(trained):
    image, mask = make_scan(np.random.default_rng(1))
    right = stand_in(trained, lambda x: [0 * x + 10, 20 * x, -20 * x])
    fine = stand_in(trained, lambda x: [0 * x + 10, -20 * x, 20 * x], spacing=[1, 1, 3])
    fine.organs = {"rectum": 1, "bladder": 2}
    blind = stand_in(trained, lambda x: [0 * x + 10, 20 * x, 0 * x])
    result = Ensemble([blind, right, fine]).segment(image)
    assert (result.classes == sitk.GetArrayFromImage(mask)).mean() > 0.99
    assert result.confidence == pytest.approx([1, 1 / 3], abs=0.03)  # one pair of three agrees
    fine.organs = {"liver": 1, "bladder": 2}
    with pytest.raises(domainbed.UserError, match="need the same organs"):
        Ensemble([right, fine])


@pytest.mark.parametrize("can_mirror", [True, False])
def test_in_a_large_scan_the_second_opinion_covers_only_the_organs(trained, can_mirror):
    small, _ = make_scan(np.random.default_rng(1))
    image = sitk.ConstantPad(small, [90, 3, 0], [20, 70, 0])
    model = stand_in(trained, lambda x: [0 * x + 0.95, x, -x], intensity_window=[-50, 50])
    model.can_mirror = can_mirror
    with patch.object(model, "probabilities", wraps=model.probabilities) as asked:
        result = Ensemble([model]).segment(image)
    whole, part = (call.args[0].size for call in asked.call_args_list)
    assert part < whole / 5
    assert result.confidence == pytest.approx([1, 1])


def test_mirroring_never_crosses_sides(trained, capsys):
    image, _ = make_scan(np.random.default_rng(1))
    ramp = torch.linspace(-1, 1, 16)
    model = stand_in(trained, lambda x: [0 * x + 3, 0 * x + 9 * ramp, 0 * x - 9 * ramp - 90])
    model.can_mirror = False
    plain = make_ensemble([model], mirror=True).segment(image).classes
    assert "Not mirroring" in capsys.readouterr().out
    assert (plain[..., 0].max(), plain[..., -1].min()) == (0, 1)
    model.can_mirror = True
    assert np.array_equal(Ensemble([model]).segment(image).classes, plain)
    mirrored = Ensemble([model], mirror=True).segment(image).classes
    assert np.array_equal(mirrored, mirrored[..., ::-1])


def test_a_binary_mask_matches_a_lone_structure(tmp_path):
    image, mask = make_scan(np.random.default_rng(0))
    truth = sitk.GetArrayFromImage(mask) == 1
    for name in "ab":
        dicom.write_export(tmp_path / f"site/images/{name}", image, {f"GTV_{name}": truth})
    (masks := tmp_path / "masks").mkdir()
    flags = {"predictions": masks, "input": tmp_path / "site", "output": tmp_path / "out"}
    write_scan(sitk.DICOMOrient((mask == 1) * 255, "RAS"), masks / "a.nii.gz")
    assert "no mask for 1 case(s): b" in command_refusal(evaluate, **flags)
    write_scan(mask > 0, masks / "b.nrrd")
    domainbed.evaluate(**flags)
    dice = [float(row["dice"]) for row in table(tmp_path / "out/cases.csv")]
    assert dice == pytest.approx([1, 2 * 35 / (35 + 35 + 24)])


def test_an_nnunet_folder_of_pictures_with_two_channels(tmp_path):
    tree = make_scan_tree(tmp_path / "tree", ".mha", shape=(16, 16))
    raw = tmp_path / "Dataset001"
    for path in tree.glob("*/*/*"):
        folder = raw / (path.parent.name + {"ct": "Tr", "cbct": "Ts"}[path.parts[-3]])
        folder.mkdir(parents=True, exist_ok=True)
        pixels = sitk.GetArrayFromImage(read_scan(path))
        if path.parent.name == "labels":
            Image.fromarray(pixels).save(folder / f"{path.stem}.png")
            continue
        for channel, sign in enumerate((1, -1)):
            picture = Image.fromarray(np.uint16(1000 + sign * pixels))
            picture.save(folder / f"{path.stem}_{channel:04d}.png")
    (raw / "dataset.json").write_text('{"labels": {"background": 0, "bright": 1, "dark": 2}}')
    flags = {"algorithm": "UNet", "data_dir": raw, "steps": 2, "hparams": SMALL}
    summary = domainbed.train(**flags, output_dir=tmp_path / "run")
    assert list(summary["test"]["test"]["organs"]) == ["bright", "dark"]
    domainbed.predict(run_dir=tmp_path / "run", input=raw / "imagesTs", output=tmp_path / "masks")
    assert Image.open(tmp_path / "masks/case3.png").size == (16, 16)
    scores = domainbed.evaluate(predictions=tmp_path / "masks", input=raw, output=tmp_path / "o")
    assert scores["domains"] == summary["test"]

    for folder in raw.glob("*Ts"):
        shutil.rmtree(folder)
    assert domainbed.train(**flags, output_dir=tmp_path / "alone")["test"] == {}
