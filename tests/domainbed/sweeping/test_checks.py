import json
import shlex
import sys
from pathlib import Path

import pytest
from PIL import Image

import domainbed
from domainbed.algorithms import ERM
from domainbed.config.sweep import SweepConfig
from domainbed.scripts import train
from domainbed.sweeping.planning import plan_jobs
from tests.helpers import file_contents

SMALL = {"image_size": 16, "cnn_width": 8, "batch_size": 4}


def run_here(commands):
    for command in commands:
        train.main(shlex.split(command)[3:])


@pytest.fixture
def launch(tree, tmp_path):
    def launch(flags=None, hparams=None, command="train", **sweep_flags):
        if command == "train":
            usual = {"dataset": "ImageFolder", "algorithm": "ERM", "test_envs": "west", "steps": 1}
            flags, hparams = usual | (flags or {}), SMALL | (hparams or {})
        grid = {"command": command, "flags": flags, "hparams": hparams or {}}
        (tmp_path / "grid.yaml").write_text(json.dumps(grid))
        usual = {"grid": tmp_path / "grid.yaml", "data_dir": tree, "command_launcher": run_here}
        return domainbed.sweep(output_dir=tmp_path / "sweep", **usual | sweep_flags)

    return launch


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            {"command": "wilds", "flags": {"dataset": "fmow", "n_epoks": 1}},
            "did you mean 'n-epochs'",
        ),
        ({"command": "wilds", "flags": {"dataset": "fmow", "optim": ["sgd", "adm"]}}, "'adm'"),
        ({"flags": {"selection": ["last", "valdation"]}}, "'valdation'"),
        ({"flags": {"test_envs": ["west", "wets"]}}, "no domain 'wets'"),
        ({"flags": {"steps": [[1, 2]]}}, "not a value that the flag steps takes"),
        ({"hparams": {"optimizer": ["adam", "sdg"]}}, "'sdg'"),
        ({"hparams": {"backbone": ["mnist_cnn", "resnet_51"]}}, "resnet_51"),
        ({"data_dir": "absent"}, "absent does not exist"),
        ({"flags": {"algorithm": ["ERM", "UNet"]}, "hparams": {}}, "UNet is for segmentation"),
        ({"flags": {"algorithm": "__main__:Mine"}}, "cannot import __main__:Mine"),
    ],
)
def test_what_would_fail_in_a_job_is_refused_before_any(launch, tmp_path, arguments, cause):
    with pytest.raises(domainbed.UserError, match=cause):
        launch(**arguments)
    assert not (tmp_path / "sweep").exists()


def test_a_corrupt_image_is_refused_unless_the_data_is_not_to_be_read(launch, tree):
    (tree / "east/flat/0.png").write_bytes(b"not a picture")
    with pytest.raises(domainbed.UserError, match=r"0\.png"):
        launch()
    launch(skip_data_check=True, command_launcher=(commands := []).extend)
    assert len(commands) == 1


def test_a_class_that_no_worker_could_import_is_refused(tmp_path):
    class Mine(ERM):
        pass

    with pytest.raises(domainbed.UserError, match="at the top level of a module"):
        domainbed.sweep(algorithms=[Mine], datasets="Debug28", output_dir=tmp_path)


def test_a_relaunch_takes_moved_data_and_refuses_changed_data_or_code(
    launch, tree, tmp_path, monkeypatch
):
    source = "from domainbed.algorithms import ERM\nclass Mine(ERM):\n    weight = {}\n"
    (tmp_path / "my_method.py").write_text(source.format(1))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_method", raising=False)
    mine = {"algorithm": "my_method:Mine"}
    (job,) = launch(mine)
    assert (job["state"], job["cause"]) == ("done", None)

    moved = tree.rename(tmp_path / "moved")
    (again,) = launch(mine, data_dir=moved, command_launcher=pytest.fail)
    assert again["folder"] == job["folder"]
    stored, picture = file_contents(tmp_path / "sweep"), moved / "east/flat/0.png"
    original = picture.read_bytes()
    Image.new("RGB", (20, 20)).save(picture)
    with pytest.raises(domainbed.UserError, match=r"other data.*moved"):
        launch(mine | {"trial_seed": [1, 0]}, data_dir=moved)
    picture.write_bytes(original)

    (tmp_path / "my_method.py").write_text(source.format(100))
    del sys.modules["my_method"]
    with pytest.raises(domainbed.UserError, match="the algorithm's code"):
        launch(mine | {"trial_seed": [1, 0]}, data_dir=moved)
    assert file_contents(tmp_path / "sweep") == stored


def test_false_in_a_grid_turns_off_what_a_recipe_turns_on(tmp_path):
    (tmp_path / "grid.yaml").write_text("command: wilds\nflags: {dataset: fmow, pretrained: no}")
    flags = {"grid": tmp_path / "grid.yaml", "output_dir": tmp_path, "data_dir": "data"}
    (job,) = plan_jobs(SweepConfig.from_values(flags))
    assert "--no-pretrained" in job.argv(".")


def test_the_remedies_for_leaks_can_be_given_to_a_sweep(launch, tree):
    Image.open(tree / "west/flat/0.png").save(tree / "east/flat/9.png")
    with pytest.raises(domainbed.UserError, match="--copies drop"):
        launch()
    (job,) = launch(copies="drop", group_by=r"\d", paired=True)
    summary = json.loads(Path(job["folder"], "summary.json").read_text())
    assert (summary["paired"], summary["copies_left_out"]) == (True, 1)


def test_a_job_without_results_does_not_hide_that_the_data_has_changed(launch, tree):
    first, _ = launch({"trial_seed": [0, 1]})
    for path in Path(first["folder"]).iterdir():
        if path.name != "run.json":
            path.unlink()
    Image.new("RGB", (20, 20)).save(tree / "east/flat/0.png")
    with pytest.raises(domainbed.UserError, match="other data"):
        launch({"trial_seed": [0, 1]})
