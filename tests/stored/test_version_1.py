"""What version 1 stored opens, predicts the same, resumes, and is not repeated."""

import importlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import domainbed
import munit
from domainbed import hparams_registry
from domainbed.datasets import ImageFolder
from domainbed.runs import base
from domainbed.scripts import sweep
from tests.helpers import computed_records, file_contents, read_records

RUNS = ["mbdg", "own-translator", "manifest", "swad", "unet", "dann-unet", "wilds", "wilds-irm"]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    shutil.unpack_archive(
        Path(__file__).with_name("version_1.tar.xz"), folder := tmp_path_factory.mktemp("version 1")
    )
    return folder


@pytest.fixture(autouse=True)
def stored(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / "stored"))
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")


def run_again(name, folder, *more):
    module, *argv = json.loads(Path("commands.json").read_text())[name]
    importlib.import_module(module).main([*argv, "--output_dir", folder, *more])


def assert_same_records(folder, expected_folder):
    both = (computed_records(Path(own)) for own in (folder, expected_folder))
    for ours, expected in zip(*both, strict=True):
        # Another processor rounds differently, and Adam's first steps amplify that.
        assert {key: ours[key] for key in expected} == pytest.approx(expected, rel=2e-3, abs=2e-4)


def test_models_and_translators_predict_the_same():
    expected = np.load("predictions.npz")
    pixels = torch.from_numpy(expected["pixels"])
    for name in ("mbdg", "own-translator", "manifest", "wilds"):
        logits = domainbed.load(f"finished/{name}")(pixels)
        assert logits.detach().numpy() == pytest.approx(expected[name], abs=1e-4)
    for name in ("unet", "dann-unet"):
        mask = domainbed.load(f"finished/{name}")(sitk.ReadImage("scans/cbct/images/case0.nii.gz"))
        assert np.array_equal(sitk.GetArrayFromImage(mask), expected[name])
    generator = munit.load_translator(
        *(f"finished/translator/{n}" for n in ("model.pt", "config.yaml"))
    )
    assert generator(pixels, torch.ones(2)).numpy() == pytest.approx(
        expected["translator"], abs=1e-4
    )


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_resumes_to_the_same_losses(name, capsys):
    run_again(name, f"stopped/{name}")
    output = capsys.readouterr().out
    assert "Resuming after step" in output
    assert "Training a translator" not in output
    assert_same_records(f"stopped/{name}", f"finished/{name}")


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_stored_only_its_settings_gives_the_same_losses_from_the_start(name):
    Path(f"stopped/{name}/checkpoint.pt").unlink()
    run_again(name, f"stopped/{name}")
    assert_same_records(f"stopped/{name}", f"finished/{name}")


def test_a_stopped_translator_resumes(capsys):
    run_again("translator", "stopped/translator")
    assert "Resuming after step 2" in capsys.readouterr().out
    assert_same_records("stopped/translator/attempt-1", "finished/translator/attempt-1")


@pytest.mark.parametrize("name", [*RUNS, "translator"])
def test_a_finished_run_is_not_repeated(name):
    before = file_contents(Path("finished", name))
    run_again(name, f"finished/{name}")
    assert file_contents(Path("finished", name)).items() >= before.items()


def test_a_finished_sweep_is_not_repeated(capsys):
    before = {path: path.read_bytes() for path in Path("sweep").glob("*/results.jsonl")}
    argv = ["--grid", "grid.yaml", "--data_dir", "images", "--output_dir", "sweep"]
    sweep.main(["launch", *argv, "--skip_confirmation"])
    output = capsys.readouterr().out
    assert "3 jobs: 3 done" in output
    assert "About to launch" not in output
    assert "92.3 (1)" in output
    assert {path: path.read_bytes() for path in Path("sweep").glob("*/results.jsonl")} == before


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("mbdg", ["--seed", "1"], "seed is 0 there and 1 here"),
        ("mbdg", ["--selection_metric", "auroc"], "selection_metric is 'acc' there|AUROC needs"),
        ("manifest", ["--seed", "0"], "seed is 3 there and 0 here"),
        ("wilds", ["--batch-size", "8"], "batch_size is 16 there and 8 here"),
    ],
)
def test_another_command_is_still_refused(name, more, cause):
    with pytest.raises(domainbed.UserError, match=cause):
        run_again(name, f"stopped/{name}", *more)


def test_a_run_keeps_its_settings_when_defaults_change(monkeypatch):
    """Version 1 stored null for a schedule that was left to the dataset."""
    identity = json.loads((path := Path("stopped/mbdg/run.json")).read_text())
    identity["args"]["steps"] = None
    path.write_text(json.dumps(identity))
    monkeypatch.setattr(ImageFolder, "N_STEPS", 3)
    shared = hparams_registry._CLASSIFIERS
    monkeypatch.setitem(shared, "class_balanced", replace(shared["class_balanced"], default=True))

    args = read_records(path.parent)[0]["args"]
    flags = {
        name: args[name] for name in ("dataset", "data_dir", "test_envs", "algorithm", "hparams")
    }
    with patch.object(base.Run, "execute", lambda run: run):
        resumed, new = (
            domainbed.train(**flags, checkpoint_freq=2, output_dir=folder)
            for folder in (path.parent, "new")
        )
    assert (resumed.steps, resumed.hparams["class_balanced"]) == (5001, False)
    assert (new.steps, new.hparams["class_balanced"]) == (3, True)
