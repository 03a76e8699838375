"""Runs with translators that need no training, and with the user's own."""

import json
import shlex

import pytest
import torch
from PIL import Image

import domainbed
from domainbed.engine import forecast
from domainbed.engine.steps import Stepper
from domainbed.runs.munit import source
from domainbed.scripts import train, train_munit
from mbdg_wilds.stand_in import write_camelyon17
from tests.helpers import (
    as_argv,
    assert_identical,
    assert_same_models,
    command_refusal,
    computed_records,
    prepare_run,
    refusal,
    run_train,
    run_until_write,
    run_wilds,
    scramble_unseen_images,
    with_hparams,
)

OWN = "tests.outside_translators:dim"
ALL = ["colour", "stain", "fourier", "randconv", "affine", OWN]


@pytest.fixture
def using(on_tree):
    def flags(translator, **hparams):
        own = {name: value for name, value in on_tree["hparams"].items() if "config" not in name}
        return on_tree | {"hparams": own | {"translator": translator} | hparams}

    return flags


@pytest.mark.slow
def test_a_function_that_swaps_channels_teaches_the_shape_of_the_digits(tmp_path):
    def swap(images):
        return images.flip(1)

    summary = domainbed.train(algorithm="MBDG", hparams={"translator": swap}, output_dir=tmp_path)
    assert summary["test"]["-90%"]["acc"] >= 0.68
    assert summary["translator"]["name"].endswith("swap")
    assert not list(tmp_path.rglob("translators"))


@pytest.mark.parametrize("algorithm", ["MBDG", "MBDG_Reg", "MBDG_DA", "MBDA"])
def test_every_translator_serves_every_model_based_algorithm(using, tmp_path, algorithm):
    def first_loss(translator):
        run = prepare_run(tmp_path, **using(translator) | {"algorithm": algorithm}).start()
        assert "env0_out_translated_acc" in run.scores(0)
        return float(Stepper(run)(0)["loss"])

    assert len(set(map(first_loss, ALL))) == len(ALL)


def test_a_list_with_a_munit_resumes_exactly_and_saves_its_sheet(on_tree, tmp_path, monkeypatch):
    flags = with_hparams(on_tree, translator=[*ALL, "MUNIT"], translated_fraction=0.5)
    summary = run_train(tmp_path / "whole", **flags)
    assert run_until_write(7, monkeypatch, tmp_path / "run", flags)
    assert (tmp_path / "run/checkpoint.pt").exists()
    run_train(tmp_path / "run", **flags)
    assert computed_records(tmp_path / "run") == computed_records(tmp_path / "whole")
    assert_same_models(tmp_path / "run", tmp_path / "whole")
    assert summary["translator"]["name"] == "+".join([*ALL, "munit"])
    assert Image.open(tmp_path / "run/translations.png").size == (12 * 17 * 4, 5 * 17 * 4)


def test_wilds_takes_them_too(tmp_path):
    write_camelyon17(tmp_path, patches=100)
    flags = {"dataset": "camelyon17", "data_root": tmp_path, "hparams": {"translator": ALL}}
    summary = run_wilds(tmp_path / "run", **flags, train_alg="MBDG")
    assert summary["translator"]["name"] == "+".join(ALL)


def test_fourier_takes_nothing_from_held_out_or_validation_images(using, tree, tmp_path):
    before = prepare_run(tmp_path, **using("fourier")).start()
    scramble_unseen_images(tree, before)
    after = prepare_run(tmp_path, **using("fourier")).start()
    assert after.fingerprint != before.fingerprint
    assert_identical(after.inputs.translator.amplitudes, before.inputs.translator.amplitudes)


@pytest.mark.parametrize("fraction", [0.25, 1])
def test_any_algorithm_can_get_a_share_of_translated_images(using, tmp_path, fraction):
    flags = using("torch:zeros_like", translated_fraction=fraction, batch_size=200)
    run = prepare_run(tmp_path, **flags | {"algorithm": "CORAL"}).start()
    minibatches, _ = run.prepare(*run.fetch(0))
    for inputs, _ in minibatches:
        is_black = run.inputs.preprocessing.range.to_pixels(inputs).amax((1, 2, 3)) < 1e-6
        assert is_black.float().mean() == pytest.approx(fraction, abs=0.08)


@pytest.mark.parametrize(
    ("translator", "more", "cause"),
    [
        ("fourrier", {}, "unknown translator 'fourrier'; did you mean 'fourier'?"),
        ([], {}, "the list of translators is empty"),
        (3, {}, "3 is neither"),
        ("nowhere:thing", {}, "cannot import the translator"),
        ("math:pi", {}, "must be a function"),
        ("operator:add", {}, "must take one argument"),
        ("torch:flatten", {}, "it must keep it"),
        (["colour", "torch:clone"], {}, "changed no image"),
        ("torch:acosh", {}, "NaN"),
        ("colour", {"affine_strength": 2}, 'does nothing without "translator": "affine"'),
        ("colour", {"colour_strength": 2}, "must be at most 1"),
    ],
)
def test_a_translator_that_cannot_work_is_refused_first(using, tmp_path, translator, more, cause):
    assert cause in refusal(tmp_path / "run", **using(translator, **more))
    assert not (tmp_path / "run").exists()


def test_erm_refuses_a_translator_that_it_would_not_use(using, tmp_path):
    assert '"translated_fraction"' in refusal(tmp_path, **using("colour") | {"algorithm": "ERM"})


def test_a_slow_munit_is_trained_only_if_asked_for(using, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "HOURS_UNASKED", 1e-9)
    flags = using(None) | {"steps": 1}
    del flags["hparams"]["translator"]
    line = refusal(tmp_path / "run", **flags)
    assert "training a MUNIT translator would take about" in line
    assert not (tmp_path / "run").exists()
    train.main(shlex.split(line.partition("python -m domainbed.scripts.train")[2]))
    assert json.loads((tmp_path / "run/summary.json").read_text())["test"].keys() == {"west"}
    prepare_run(tmp_path / "asked", **using("munit"))

    data = {"dataset": "Debug28", "max_cpu_hours": 0}
    assert "would take about" in command_refusal(train_munit, **data)


def test_train_munit_gives_a_dataset_the_users_hyperparameters(tiny_config, tmp_path):
    flags = {"dataset": "tests.outside_datasets:Dimmed", "data_dir": tmp_path}
    flags |= {"config": tiny_config, "output_dir": tmp_path / "munit", "hparams": {"darkest": 0.2}}
    train_munit.main(as_argv(flags))
    assert torch.load(tmp_path / "munit/model.pt")["record"]["domains"] == ["dim", "dark"]


def test_the_forecast_leaves_out_the_first_step_and_counts_evaluations(tmp_path, monkeypatch):
    run = prepare_run(tmp_path, dataset="Debug28", steps=1003, checkpoint_freq=100)
    clock = iter([0, 9, 69, 70.5, 72, 73.5])
    monkeypatch.setattr(forecast.time, "perf_counter", lambda: next(clock))
    ahead = forecast.Forecast(run)
    lines = [ahead.after_step(0), ahead.after_checkpoint(), *map(ahead.after_step, (1, 2, 3))]
    assert list(filter(None, lines)) == ["Expected time: about 35 minutes more"]
