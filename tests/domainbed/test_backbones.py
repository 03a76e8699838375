"""LoRA, MIRO's stages and whole patches, on small timm models with random weights."""

import math

import pytest
import timm
import torch
from huggingface_hub import logging

from domainbed import networks
from domainbed.algorithms import ERM, MIRO
from domainbed.core.errors import UserError
from domainbed.hparams_registry import declared_hparams, default_hparams
from tests.helpers import assert_identical


def hparams_for(backbone, algorithm="ERM", **own):
    return (
        default_hparams(algorithm, "Debug224") | {"backbone": backbone, "pretrained": False} | own
    )


def featurizer(backbone, side=32, **own):
    return networks.Featurizer((3, side, side), hparams_for(backbone, **own)).eval()


def batch():
    return [(torch.randn(4, 3, 32, 32), torch.arange(4) % 2)]


def test_lora_starts_as_the_backbone_and_learns_only_a_low_rank_change_of_attention():
    def build(**own):
        torch.manual_seed(0)
        return ERM((3, 32, 32), 2, 1, hparams_for("test_vit", lr=0.01, **own))

    plain, tuned, ((images, _),) = build(), build(lora_rank=2), batch()
    assert_identical(tuned.featurizer(images), plain.featurizer(images))
    for _ in range(3):
        tuned.update(batch())
    changed = set()
    for name, layer in plain.featurizer.named_modules():
        if hasattr(layer, "weight"):
            change = tuned.featurizer.get_submodule(name).weight - layer.weight
            if change.any():
                changed.add(name.split(".", 3)[-1])
                assert torch.linalg.matrix_rank(change, rtol=1e-3) == 2
    assert changed == {"attn.qkv", "attn.proj"}
    (loaded := build(lora_rank=2)).load_state_dict(tuned.state_dict())
    assert_identical(loaded.predict(images), tuned.predict(images))


@pytest.mark.parametrize(
    ("backbone", "rank", "cause"),
    [("test_resnet", 2, "has none"), ("mnist_cnn", 2, "has none"), ("test_vit", 10**9, "at most")],
)
def test_lora_that_cannot_work_is_refused(backbone, rank, cause):
    with pytest.raises(UserError, match=cause):
        featurizer(backbone, lora_rank=rank)


def test_a_transformer_sees_the_last_rows_unless_it_was_stored_without_doing_so():
    def sees_the_corner(network):
        images = torch.rand(1, 3, 40, 40, requires_grad=True)  # two and a half patches
        network(images)[0, 0].backward()
        return bool(images.grad[..., -1, -1].any())

    former = declared_hparams("ERM", "Debug224")["fit_patches"].value_when_not_stored
    stored = hparams_for(name := "vit_tiny_patch16_224")
    del stored["fit_patches"]
    assert sees_the_corner(featurizer(name, 40))
    assert not sees_the_corner(featurizer(name, 40, fit_patches=former))
    assert not sees_the_corner(networks.Featurizer((3, 40, 40), stored))


@pytest.mark.parametrize(
    ("backbone", "count"),
    [("test_resnet", 5), ("test_vit", 4), ("test_convnext", 4)],
)
def test_stages_come_with_the_usual_features(backbone, count):
    network, images = featurizer(backbone), torch.rand(2, 3, 32, 32)
    features, stages = network(images, with_stages=True)
    torch.testing.assert_close(features, network(images))
    assert len(stages) == count


def test_miros_penalty_is_each_stages_gaussian_loss_around_an_unchanging_start():
    miro = MIRO((3, 32, 32), 2, 1, hparams_for("test_vit", "MIRO", lr=0.01)).train()
    start = {name: value.clone() for name, value in miro.featurizer.state_dict().items()}
    assert miro.update(batch())["penalty"] == pytest.approx(4 * math.log(0.1) / 2)
    assert_identical(miro.start.state_dict(), start)

    minibatches, expected = batch(), 0
    now, then = (net(minibatches[0][0], True)[1] for net in (miro.featurizer, miro.start))
    for drift, stage, first in zip(miro.drifts, now, then, strict=True):
        variance = torch.nn.functional.softplus(drift.weight)[:, None, None] + 1e-5
        expected += ((stage - first) ** 2 / variance + variance.log()).mean().item() / 2
    terms = miro.update(minibatches)
    assert terms["penalty"] == pytest.approx(expected, rel=1e-4)
    assert terms["loss"] == pytest.approx(terms["nll"] + 0.1 * expected, rel=1e-4)


def test_clips_weights_come_from_a_safetensors_file_and_the_hubs_logging_is_left_alone(monkeypatch):
    create, asked, verbosity = timm.create_model, [], logging.get_verbosity()

    def without_downloading(name, **options):
        asked.append(options.get("pretrained_cfg_overlay"))
        return create("test_vit", num_classes=0)

    monkeypatch.setattr(timm, "create_model", without_downloading)
    featurizer("vit_base_patch32_clip_quickgelu_224.openai", 160, pretrained=True)
    assert asked[-1] == {"hf_hub_filename": "open_clip_model.safetensors"}
    assert logging.get_verbosity() == verbosity
