"""Runs on the cached features of a frozen backbone."""

import os
from unittest.mock import patch

import pytest
import timm
import torch

import domainbed
from benchmarks.inputs import switching_at
from domainbed.datasets import ImageFolder
from domainbed.datasets.base import to_pixels
from domainbed.engine.steps import Stepper
from domainbed.models.backbone import own_side
from domainbed.runs.classification import row_cache
from domainbed.runs.classification.features import FeatureInputs
from domainbed.translators import Translator
from tests.helpers import (
    CLASSIFIERS,
    Killed,
    assert_identical,
    assert_same_models,
    prepare_run,
    refusal,
    run_train,
    save_backbone,
    scramble_unseen_images,
    with_hparams,
)


@pytest.fixture
def frozen(tree, tmp_path):
    hparams = {"freeze_backbone": True, "backbone": save_backbone(tmp_path / "backbone")}
    flags = {"dataset": "ImageFolder", "data_dir": tree, "test_envs": "west", "steps": 4}
    return with_hparams(flags, **hparams, batch_size=4)


@pytest.fixture
def computed(monkeypatch):
    """Gains the domain and item of each image that goes through the backbone, and its view."""
    images, compute = [], FeatureInputs._compute

    def noting(inputs, env, view, items):
        images.extend((env, item, view and view.seed) for item in items.tolist())
        return compute(inputs, env, view, items)

    monkeypatch.setattr(FeatureInputs, "_compute", noting)
    return images


def test_the_saved_model_takes_pixels_with_the_backbones_own_preprocessing(frozen, tmp_path):
    run = prepare_run(tmp_path / "run", **frozen)
    summary, model = run.execute(), domainbed.load(tmp_path / "run", "last")
    pixels = to_pixels(torch.tensor(run.data.dataset[2].images[:]))
    network = timm.create_model(frozen["hparams"]["backbone"], pretrained=True, num_classes=0)
    expected = run.algorithm.classifier(network.eval()((pixels - 0.5) / 0.1))
    assert model.input_shape == (3, 32, 32)
    torch.testing.assert_close(model(pixels), expected, atol=1e-4, rtol=1e-4)
    split = run.data.in_splits[2]
    torch.testing.assert_close(
        run.predict_logits(run.inputs.store, split), expected[split.items], atol=1e-4, rtol=1e-4
    )
    assert summary["conditions"]["freeze_backbone"]

    save_backbone(tmp_path / "backbone", seed=1)
    with pytest.raises(domainbed.UserError, match="not those that this model was trained on"):
        domainbed.load(tmp_path / "run")
    assert "frozen weights is" in refusal(tmp_path / "run", **frozen)


def test_timms_own_sizes():
    names = ("resnet18", "vit_base_patch16_384", "vit_small_patch14_dinov2.lvd142m")
    assert [own_side({"backbone": name}) for name in names] == [224, 384, 224]


def test_every_feature_and_view_is_computed_once_for_all_runs(frozen, computed, tmp_path):
    flags = with_hparams(frozen, translator="randconv", translated_views=2) | {"algorithm": "MBDG"}
    for trial_seed in range(2):
        for held_out in ("west", "east"):
            prepare_run(tmp_path, **flags | {"test_envs": held_out}, trial_seed=trial_seed).start()
    assert len(computed) == len(set(computed))
    assert sum(view is None for *_, view in computed) == 48
    computed.clear()
    with patch.object(timm, "create_model", side_effect=AssertionError):
        prepare_run(
            tmp_path, **with_hparams(flags, translated_fraction=0.5) | {"algorithm": "DANN"}
        ).start()
    assert computed == []


@pytest.mark.parametrize("translator", ["fourier", "tests.outside_translators:blend"])
def test_no_view_carries_a_held_out_or_validation_image(frozen, tree, tmp_path, translator):
    def training_bank(**more):
        flags = with_hparams(frozen, translator=translator) | {"algorithm": "MBDA"} | more
        run = prepare_run(tmp_path, **flags).start()
        return run, run.inputs.store.take(run.data.training_splits)

    training_bank(trial_seed=1, test_envs="north")  # its views must not serve the next run
    run, before = training_bank()
    scramble_unseen_images(tree, run)
    torch.testing.assert_close(training_bank()[1], before)


def test_training_and_validation_have_separate_views(frozen, tmp_path):
    flags = with_hparams(frozen, translator="colour", translated_views=3) | {"algorithm": "MBDG"}
    run = prepare_run(tmp_path, **flags).start()
    inputs = run.inputs.augmented(run.inputs.store.take([run.data.in_splits[0].first(1)]))
    drawn = run.inputs.translate(inputs.expand(99, -1, -1))[:, 0].unique(dim=0)
    assert_identical(drawn, inputs[0, 1:].unique(dim=0))
    assert len(drawn) == 3

    store, positions = run.inputs.translated_validation(run.data.in_splits[0].first(1))
    assert len(torch.cat([inputs[0], store.take([positions])[0, 0]]).unique(dim=0)) == 5


def test_computing_resumes_and_a_damaged_cache_is_made_again(
    frozen, computed, tmp_path, monkeypatch
):
    run_train(tmp_path / "whole", **frozen)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    monkeypatch.setattr(FeatureInputs, "batch_size", 4)
    monkeypatch.setattr(row_cache, "_SECONDS_BETWEEN_SAVES", 0)
    computed.clear()

    def die_in_the_third_batch(descriptor):
        if len(computed) == 12:
            raise Killed

    with patch.object(os, "fsync", die_in_the_third_batch), pytest.raises(Killed):
        prepare_run(tmp_path / "run", **frozen).start()
    run_train(tmp_path / "run", **frozen)
    assert len(computed) == 48 + 4

    for file in (tmp_path / "another cache").rglob("rows"):
        os.truncate(file, 100)
    run_train(tmp_path / "again", **frozen)
    assert_same_models(tmp_path / "again", tmp_path / "run")


def test_every_classifier_trains_or_says_why_not(frozen, tmp_path):
    refused = []
    for name in CLASSIFIERS:
        own = {"translator": "colour"} if name.startswith("MBD") else {}
        flags = with_hparams(frozen, **own, **switching_at(1, name)) | {"algorithm": name}
        try:
            run = prepare_run(tmp_path, **flags).start()
        except domainbed.UserError as error:
            refused.append((name, str(error).partition(":")[0]))
            continue
        inputs = run.inputs.for_evaluation(run.inputs.store.take(run.data.validation_splits))
        before = run.algorithm.eval().predict(inputs)
        run.algorithm.train()
        assert all(
            torch.as_tensor(v).isfinite() for t in map(Stepper(run), range(4)) for v in t.values()
        )
        assert not run.algorithm.eval().predict(inputs).equal(before), name
    unable = [name for name in CLASSIFIERS if name in ("ARM", "MIRO")]
    assert refused == [(name, f"{name} cannot work with a frozen backbone") for name in unable]


@pytest.mark.parametrize(
    ("algorithm", "hparams", "cause"),
    [
        ("CORAL", {"adapter_width": 0}, "need an adapter_width above 0"),
        ("ERM", {"pretrained": False}, "needs pretrained weights"),
        ("ERM", {"backbone": "mnist_cnn"}, "no pretrained weights to freeze"),
        ("ERM", {"data_augmentation": True}, "cannot act on a frozen backbone"),
        ("ERM", {"freeze_backbone": False, "adapter_width": 8}, 'without "freeze_backbone"'),
    ],
)
def test_settings_that_cannot_work(frozen, tmp_path, algorithm, hparams, cause):
    assert cause in refusal(
        tmp_path / "run", **with_hparams(frozen, **hparams), algorithm=algorithm
    )


class Inverted(ImageFolder):
    def __init__(self, root, test_envs, hparams):
        super().__init__(root, test_envs, hparams)
        for domain in self.datasets:
            domain.images = 255 - domain.images[:]


def test_a_dataset_that_changes_its_files_pixels_has_its_own_features(frozen, computed, tmp_path):
    prepare_run(tmp_path / "plain", **frozen).start()
    count = len(computed)
    prepare_run(tmp_path / "inverted", **frozen | {"dataset": f"{__name__}:Inverted"}).start()
    assert len(computed) == 2 * count


class TowardsTheMean(Translator):
    """It takes from the training images, and does not say so."""

    @classmethod
    def build(cls, context):
        translator = cls()
        translator.mean = context.training_images(8).mean(0)
        return translator

    def forward(self, images, draws):
        return (images + self.mean) / 2


def test_views_from_a_users_class_carry_nothing_of_another_run(frozen, computed, tmp_path):
    flags = with_hparams(frozen, translator=f"{__name__}:TowardsTheMean", translated_fraction=0.5)
    prepare_run(tmp_path / "first", **flags).start()
    computed.clear()
    prepare_run(tmp_path / "again", **flags).start()
    assert not computed
    run = prepare_run(tmp_path / "other", **flags | {"test_envs": "east"}).start()
    north = {item for env, item, _ in computed if env == 1}
    assert north >= set(run.data.in_splits[1].items.tolist())


def test_a_backbone_can_be_tuned_from_the_head_of_a_frozen_run(frozen, tmp_path):
    run_train(tmp_path / "probe", **frozen)
    tuned = with_hparams(frozen, freeze_backbone=False, image_size=32)
    tuned["init_from"] = tmp_path / "probe"
    run = prepare_run(tmp_path / "tuned", **tuned).start()
    run.algorithm.eval()
    split = run.data.in_splits[2]
    pixels = to_pixels(torch.tensor(run.data.dataset[2].images[split.items]))
    expected = domainbed.load(tmp_path / "probe")(pixels)
    torch.testing.assert_close(
        run.predict_logits(run.inputs.store, split), expected, atol=1e-4, rtol=1e-4
    )

    for other in ({"image_size": 64}, {"backbone": save_backbone(tmp_path / "other", seed=1)}):
        assert "needs the same backbone" in refusal(tmp_path / "no", **with_hparams(tuned, **other))
    assert "does not fit" in refusal(
        tmp_path / "no", **with_hparams(tuned, nonlinear_classifier=True)
    )
