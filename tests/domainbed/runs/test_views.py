"""Cached translations for a backbone that trains."""

from unittest.mock import patch

import pytest
import torch

from domainbed.algorithms import MBDG
from domainbed.runs.classification.views import View
from tests.helpers import (
    assert_identical,
    assert_same_models,
    prepare_run,
    refusal,
    run_train,
    run_until_write,
    scramble_unseen_images,
    with_hparams,
)


@pytest.fixture
def cached(on_tree):
    hparams = {name: value for name, value in on_tree["hparams"].items() if "config" not in name}
    return on_tree | {"hparams": hparams | {"translator": "colour", "translated_views": 3}}


def first_inputs(run):
    minibatches, _ = run.prepare(*run.fetch(0))
    return torch.cat([inputs for inputs, _ in minibatches])


def dim_by_a_level(images):
    return images - 1 / 255


def test_a_view_gets_the_crop_flip_and_colours_of_its_own_image(cached, tmp_path):
    flags = with_hparams(cached, translator=f"{__name__}:dim_by_a_level")
    run = prepare_run(tmp_path, **flags).start()
    inputs, to_pixels = first_inputs(run), run.inputs.preprocessing.range.to_pixels
    assert 0 < (to_pixels(inputs) - to_pixels(run.algorithm.translate(inputs))).abs().max() < 0.02


def test_steps_draw_from_every_view_and_a_second_run_translates_nothing(cached, tmp_path):
    prepare_run(tmp_path, **cached).start()
    with patch.object(View, "translate", side_effect=AssertionError):
        run = prepare_run(tmp_path, **cached | {"algorithm": "MBDA", "seed": 1}).start()
    inputs = first_inputs(run)
    drawn = torch.stack([run.algorithm.translate(inputs)[0] for _ in range(40)])
    assert len(drawn.unique(dim=0)) == 3


@pytest.mark.parametrize("translator", ["fourier", "tests.outside_translators:blend"])
def test_no_view_carries_a_held_out_or_validation_image(cached, tree, tmp_path, translator):
    def training_views(**more):
        run = prepare_run(tmp_path, **with_hparams(cached, translator=translator) | more).start()
        return run, run.inputs.training_batch(run.data.training_splits)

    training_views(trial_seed=1, test_envs="north")  # its views must not serve the next run
    run, before = training_views()
    scramble_unseen_images(tree, run)
    assert_identical(training_views()[1], before)


def test_a_run_that_is_stopped_while_it_makes_views_resumes_exactly(cached, tmp_path, monkeypatch):
    run_train(tmp_path / "whole", **cached)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    with patch.object(View, "translate", autospec=True, side_effect=View.translate) as translate:
        assert run_until_write(5, monkeypatch, tmp_path / "run", cached)
    assert 0 < translate.call_count < 6
    run_train(tmp_path / "run", **cached)
    assert_same_models(tmp_path / "run", tmp_path / "whole")


class Mine(MBDG):
    pass


def test_views_are_refused_where_they_could_be_wrong_or_idle(cached, tmp_path):
    assert "needs them fresh" in refusal(tmp_path, **cached | {"algorithm": f"{__name__}:Mine"})
    idle = cached | {"algorithm": "ERM", "hparams": {"translated_views": 2}}
    assert "does nothing without" in refusal(tmp_path, **idle)
