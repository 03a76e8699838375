"""Algorithms and datasets from outside the package."""

import re
import shlex
from pathlib import Path

import pytest
import torch

import domainbed
from domainbed import algorithms, datasets, networks
from domainbed.hparams_registry import default_hparams
from domainbed.scripts import collect_results, predict, train, train_munit
from tests import outside_datasets
from tests.helpers import (
    as_argv,
    command_refusal,
    computed_records,
    read_records,
    refusal,
    run_train,
)

PAGE = Path(__file__).parents[2] / "docs/extending.md"


def test_the_example_in_the_docs(tree, tmp_path, monkeypatch):
    code, command = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "photos").mkdir()
    for camera, domain in zip(("canon", "nikon", "phone"), sorted(tree.iterdir()), strict=True):
        for file in domain.glob("*/*"):
            file.rename(tmp_path / "photos" / f"{camera}_{file.parent.name}_{file.name}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    argv = shlex.split(command.replace("\\\n", "").replace("{", '{"image_size": 16, '))
    train.main([*argv[3:], "--steps", "2"])
    assert read_records(tmp_path / "train_output")[0]["entropy"] > 0
    assert domainbed.load("train_output").class_names == ["flat", "tall"]


def test_a_dataset_of_random_vectors_is_learned_repeatably(tree, tmp_path, capsys):
    flags = {"dataset": "tests.outside_datasets:Vectors", "steps": 30, "hparams": {"lr": 0.01}}
    for name in "ab":
        assert run_train(tmp_path / name, **flags)["test"]["a"]["acc"] > 0.95
    assert computed_records(tmp_path / "a") == computed_records(tmp_path / "b")
    assert domainbed.load(tmp_path / "a")(torch.full((1, 5), 2.0)).argmax() == 1
    run_train(tmp_path / "another trial", **flags, trial_seed=1)
    collect_results.main(["--input_dir", str(tmp_path)])
    assert re.search(r"outside_datasets:Vectors.*\n.*\nERM  .* \(2\)", capsys.readouterr().out)

    assert "values in [0, 1]" in refusal(tmp_path / "c", **flags, algorithm="MBDG")
    files = {"run_dir": tmp_path / "a", "input": tree, "output": tmp_path / "classes.csv"}
    assert "prepares its own inputs" in command_refusal(predict, **files)


@pytest.mark.parametrize(
    ("name", "hparams", "domain"),
    [("Folders", {"image_size": 16}, "E"), ("Dimmed", {"darkest": 0.2}, "bright")],
)
def test_mbdg_runs_on_subclasses_of_domainbeds_bases(on_tree, tmp_path, name, hparams, domain):
    del on_tree["hparams"]["image_size"], on_tree["test_envs"]
    flags = {"dataset": f"tests.outside_datasets:{name}", "data_dir": tmp_path}
    flags["hparams"] = on_tree["hparams"] | hparams
    assert list(run_train(tmp_path / "run", **on_tree | flags)["test"]) == [domain]


def test_classes_that_a_script_puts_into_the_packages_are_found(monkeypatch, tmp_path):
    monkeypatch.setattr(algorithms, "Mine", type("Mine", (algorithms.IRM,), {}), raising=False)
    monkeypatch.setattr(datasets, "Vectors", outside_datasets.Vectors, raising=False)
    assert run_train(tmp_path, algorithm="Mine", dataset="Vectors", steps=1)["algorithm"] == "Mine"


def test_domainbeds_networks_by_name():
    hparams, images = default_hparams("ERM", "Debug28"), torch.rand(2, 3, 28, 28)
    fish = networks.WholeFish((3, 28, 28), 5, hparams)
    copy = networks.WholeFish((3, 28, 28), 5, hparams, weights=fish.state_dict())
    assert copy(networks.Identity()(images)).equal(fish(images))
    assert networks.ContextNet((3, 28, 28))(images).shape == (2, 1, 28, 28)


def test_train_munit_gives_a_dataset_its_default_hyperparameters(tree, tiny_config, tmp_path):
    flags = {"dataset": "tests.outside_datasets:Folders", "data_dir": tmp_path, "image_size": 16}
    train_munit.main(as_argv(flags | {"config": tiny_config, "output_dir": tmp_path / "munit"}))
    assert torch.load(tmp_path / "munit/model.pt")["record"]["domains"] == ["N", "W"]
