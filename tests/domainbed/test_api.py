"""`domainbed.train`, and the one configuration behind it."""

import dataclasses
import json
import os
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import domainbed
from domainbed import UserError
from domainbed.algorithms import ERM
from domainbed.config import TrainConfig
from domainbed.datasets import Debug28
from domainbed.scripts import train
from tests import outside_datasets
from tests.helpers import assert_same_models, prepare_run, read_records, run_until_write

QUICK = {"dataset": "Debug28", "steps": 3, "hparams": {"cnn_width": 8, "batch_size": 4}}


def test_flags_a_file_and_python_build_the_same_config(tmp_path):
    (file := tmp_path / "run.yaml").write_text(
        "algorithm: MBDG\ntest-envs: [001, no]\neager: yes\nseed: 9\nsteps:\n"
        "output_dir: 2020_01\nhparams: {lr: 1e-3, translator: [colour, affine], batch_size: 1}\n"
    )
    hparams = {"lr": 0.001, "translator": ("colour", "affine"), "batch_size": np.int64(4)}
    expected = TrainConfig.from_values(
        {"algorithm": "MBDG", "test_envs": ["001", "no"], "eager": True, "seed": 1}
        | {"output_dir": "2020_01", "hparams": hparams}
    )
    argv = "--algorithm MBDG --test_envs 001 no --eager --seed 1 --output_dir 2020_01 --hparams"
    assert train.parse_args([*argv.split(), json.dumps(hparams, default=int)]) == expected
    overrides = ["--seed", "1", "--hparams", '{"batch_size": 4}']
    assert train.parse_args(["--config", str(file), *overrides]) == expected
    with pytest.raises(dataclasses.FrozenInstanceError):
        expected.seed = 2
    with pytest.raises(TypeError):
        expected.hparams["lr"] = 1


def global_state():
    generators = (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
    )
    switches = torch.is_grad_enabled(), torch.get_num_threads(), list(warnings.filters)
    return generators, switches, sys.stdout, sys.stderr, dict(os.environ), os.getcwd()


def test_it_returns_the_summary_twice_and_changes_nothing_global(tmp_path):
    first = domainbed.train(**QUICK, output_dir=tmp_path / "first")
    before = global_state()
    second = domainbed.train(**QUICK, output_dir=tmp_path / "second")
    assert global_state() == before
    assert second == json.loads((tmp_path / "second/summary.json").read_text())
    assert second["test"] == first["test"]
    assert_same_models(tmp_path / "first", tmp_path / "second")


def test_classes_stand_in_for_names(tmp_path):
    class Halved(ERM):
        def objective(self, minibatches):
            return {"loss": super().objective(minibatches)["loss"] * self.hparams["lr_"]}

    flags = {"dataset": outside_datasets.Vectors, "steps": 1, "hparams": {"lr_": 0.5}}
    summary = domainbed.train(**flags, algorithm=Halved, output_dir=tmp_path / "own")
    assert summary["algorithm"].endswith("<locals>.Halved")
    assert summary["dataset"] == "tests.outside_datasets:Vectors"
    Halved.objective = ERM.objective
    with pytest.raises(UserError, match="the algorithm's code is"):
        domainbed.train(**flags, algorithm=Halved, output_dir=tmp_path / "own")

    flags = QUICK | {"dataset": Debug28, "algorithm": ERM}
    summary = domainbed.train(**flags, output_dir=tmp_path / "ours")
    assert (summary["algorithm"], summary["dataset"], summary["code"]) == ("ERM", "Debug28", {})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"step": 3}, "unknown flag 'step'; did you mean 'steps'"),
        ({"steps": 0}, "--steps: expected a whole number"),
        ({"steps": True}, "--steps: expected a number"),
        ({"seed": 1.5}, "--seed: expected a whole number"),
        ({"eager": "maybe"}, "--eager: expected true or false"),
        ({"algorithm": ERM.update}, "--algorithm: expected text"),
        ({"algorithm": dict}, "dict is no subclass of domainbed's Algorithm"),
        ({"hparams": [1]}, "--hparams: expected names"),
        ({"hparams": {"lr": 1, "LR": 2}}, "lr is given twice"),
        (
            {"algorithm": "MBDG", "hparams": {"mbdg_config_path": "g.yaml"}},
            "cannot read the config",
        ),
        ({"config": "absent.yaml"}, "absent.yaml"),
        ({"output_dir": __file__}, "File exists"),
    ],
)
def test_bad_input_raises_user_error(tmp_path, flags, cause):
    with pytest.raises(UserError, match=cause):
        domainbed.train(**{"output_dir": tmp_path / "run"} | QUICK | flags)
    assert not (tmp_path / "run").exists()


def test_a_default_stays_what_it_was_and_a_flag_must_be_repeated(tmp_path, monkeypatch):
    flags = {"dataset": "Debug28", "hparams": {"cnn_width": 8}, "seed": 1, "checkpoint_freq": 1}
    monkeypatch.setattr(Debug28, "N_STEPS", 3)
    assert run_until_write(3, monkeypatch, tmp_path, flags)
    monkeypatch.setattr(Debug28, "N_STEPS", 9)
    monkeypatch.setattr(Debug28, "OWN_DEFAULTS", {"lr": 0.5})
    with pytest.raises(UserError, match="seed is 1 there and 0 here"):
        domainbed.train(**flags | {"seed": None}, output_dir=tmp_path)
    with pytest.raises(UserError, match="cnn_width is 8 there and 64 here"):
        domainbed.train(**flags | {"hparams": None}, output_dir=tmp_path)
    domainbed.train(**flags, eager=True, device="cpu", output_dir=tmp_path)
    last = read_records(tmp_path)[-1]
    assert (last["step"], last["hparams"]["lr"]) == (2, 0.001)


def test_the_default_folder_never_answers_for_other_data(tmp_path):
    domainbed.train(steps=1, output_dir=tmp_path / "run")
    with pytest.raises(UserError, match="holds another configuration"):
        prepare_run(tmp_path / "run", steps=1, algorithm="UNet")


def test_a_final_model_trains_on_every_domain(tmp_path, capsys):
    summary = domainbed.train(**QUICK, test_envs="none", output_dir=tmp_path)
    assert "training on 0, 1, 2; holding out none" in capsys.readouterr().out
    assert summary["test"] == {}
    assert torch.load(tmp_path / "model.pkl")["model_num_domains"] == 3


def test_the_file_in_the_docs_is_read(tmp_path):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (file := tmp_path / "run.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    config = TrainConfig.from_values({"config": file})
    assert config.test_envs == ("site_c",)
    assert config.hparams == {"translator": ["randconv", "fourier"], "lr": 1e-4}
