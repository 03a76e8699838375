import copy

import pytest
import torch
from torch import nn

from domainbed.algorithms import DANN_UNet, MBDG_UNet
from domainbed.algorithms.segmentation import reverse_gradient
from domainbed.algorithms.segmentation_loss import possible_classes, segmentation_loss
from domainbed.datasets.scans.patches import UNSURE
from domainbed.hparams_registry import default_hparams
from domainbed.networks.unet import NORMS, fitting_patch
from tests.helpers import assert_identical

PAPER = {"unet_levels": 6, "unet_norm": "none", "unet_anisotropic": False}


def build(patch=(8, 8, 8), classes=3, steps=10, **hparams):
    small = {"unet_levels": 2, "unet_width": 2, "domain_width": 4, "spacing": [1, 1, 1]}
    plain_adversary = {"lz": 0, "lambda_delay": 0}
    hparams = default_hparams("DANN_UNet", "Volumes") | small | plain_adversary | hparams
    algorithm = DANN_UNet((1, *patch), classes, 1, hparams)
    algorithm.total_steps = steps
    return algorithm


def batch(patch=(8, 8, 8)):
    source, target = torch.randn(2, 1, 1, *patch)
    return [(source, torch.randint(3, (1, *patch)))], [target]


def test_reversal_is_the_identity_forwards_and_minus_lambda_backwards():
    features, upstream = torch.randn(5, requires_grad=True), torch.randn(5)
    passed = reverse_gradient(features, torch.tensor(0.25))
    passed.backward(upstream)
    assert_identical(passed, features)
    assert_identical(features.grad, -0.25 * upstream)


def test_the_unet_gets_the_domain_gradient_reversed_and_the_classifier_gets_it_plain():
    algorithm = build(lambda_max=1.0, n_epochs=10)
    algorithm.steps_taken.fill_(5)
    ((source, classes),), (target,) = batch()
    weights = [algorithm.network.stages[0][0].weight, algorithm.domain_classifier.layers[-1].weight]
    loss = algorithm.objective([(source, classes)], [target])["domain_loss"]
    guesses = algorithm.domain_classifier(algorithm.network(torch.cat([source, target]), 3)[1])
    plain = nn.functional.binary_cross_entropy_with_logits(guesses, torch.tensor([0.0, 1.0]))
    unet, classifier = torch.autograd.grad(plain, weights)
    assert_identical(torch.autograd.grad(loss, weights), (-0.5 * unet, classifier))


def test_lambda_is_set_for_each_epoch_and_ramps_from_the_start_epoch():
    algorithm = build(lambda_max=0.6, n_epochs=5, lambda_start_epoch=2)
    used = [algorithm.update(*batch())["lambda"] for _ in range(10)]
    assert used == pytest.approx([0, 0, 0, 0, 0, 0, 0.2, 0.2, 0.4, 0.4])


def test_the_epochs_begin_after_the_delay():
    algorithm = build(lambda_max=1.0, n_epochs=5, lambda_delay=0.5)
    used = [algorithm.update(*batch())["lambda"] for _ in range(10)]
    assert used == pytest.approx([0, 0, 0, 0, 0, 0, 0.2, 0.4, 0.6, 0.8])


def test_by_default_the_adversary_reads_the_decoders_first_stage():
    lz = default_hparams("DANN_UNet", "Volumes")["lz"]
    assert build(unet_levels=3, lz=lz).stage == 4


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("lz", [1, 2, 3])
def test_target_images_reach_the_unet_only_once_lambda_is_above_zero(norm, lz):
    first = build(unet_norm=norm, lz=lz, n_epochs=10, lambda_start_epoch=2, unet_width=8)
    second, still_equal = copy.deepcopy(first), []
    for _ in range(4):
        source, target = batch()
        first.update(source, target)
        second.update(source, [5 + 3 * torch.randn_like(target[0])])
        pairs = zip(first.network.parameters(), second.network.parameters(), strict=True)
        still_equal.append(all(torch.equal(*pair) for pair in pairs))
    assert still_equal == [True, True, True, False]


@pytest.mark.parametrize("lz", range(1, 12))
def test_every_stage_at_the_papers_depth_trains(lz):
    algorithm = build((1, 64, 64), unet_levels=6, lz=lz, domain_width=8)
    before = copy.deepcopy(algorithm.state_dict())
    for _ in range(3):
        algorithm.update(*batch((1, 64, 64)))
    moved = {k for k, weights in algorithm.state_dict().items() if not weights.equal(before[k])}
    assert moved == set(before)


@pytest.mark.parametrize(
    ("lz", "channels", "widths", "dense"),
    [
        (9, 64, [32, 64, 128, 256], 256),
        (3, 64, [32, 64, 128, 256], 256),
        (8, 128, [32, 64, 128], 256),
        (6, 512, [32], 64),
    ],
)
def test_the_papers_network(lz, channels, widths, dense):
    with torch.device("meta"):
        algorithm = build((128, 160, 160), 2, **PAPER, unet_width=16, domain_width=32, lz=lz)
        logits, features = algorithm.network(torch.empty(2, 1, 128, 160, 160), lz, 1)
    stage_widths = [stage[-3].out_channels for stage in algorithm.network.stages]
    assert stage_widths == [16, 32, 64, 128, 256, 512, 256, 128, 64, 32, 16]
    assert logits.shape == (1, 2, 128, 160, 160)
    assert features.shape[:2] == (2, channels)
    *stages, _, hidden, _, output = algorithm.domain_classifier.layers
    assert [stage[-3].out_channels for stage in stages] == widths
    assert (hidden.in_features, hidden.out_features) == (widths[-1] * 5 * 5 * 4, dense)
    assert output.out_features == 1


def constrained(translate, **hparams):
    small = {"unet_levels": 2, "unet_width": 2, "spacing": [1, 1, 1]}
    algorithm = MBDG_UNet(
        (1, 8, 8, 8), 3, 1, default_hparams(MBDG_UNet, "Volumes") | small | hparams
    )
    algorithm.total_steps = 10
    algorithm.use_translator(translate)
    return algorithm


def test_mbdg_constrains_the_mean_divergence_of_a_voxel():
    algorithm = constrained(torch.neg, mbdg_dual_init=2.0, mbdg_gamma=0.001)
    ((images, classes),), _ = batch()
    p, q = (algorithm.predict(x).softmax(1).detach() for x in (images, -images))
    distance = (p * (p / q).log()).sum(1).mean().item()
    loss = segmentation_loss(p.log(), classes, 1).item() + 2 * distance
    assert algorithm.update([(images, classes)]) == pytest.approx(
        {"loss": loss, "dist_reg": distance, "dual_var": 2 + 0.05 * (distance - 0.001)}, rel=1e-4
    )


def test_mbdg_moves_the_prediction_as_the_translator_moves_the_voxels():
    algorithm = constrained(lambda images: images.flip(-1))
    algorithm.predict = lambda images: torch.cat([images, -images, 0 * images], dim=1)
    assert algorithm.objective(batch()[0])["dist_reg"] > 0.1
    algorithm.warp = lambda maps: maps.flip(-1)
    assert algorithm.objective(batch()[0])["dist_reg"] < 1e-6


def test_dice_loss_is_per_organ():
    classes = torch.tensor([0, 1, 1, 2]).view(1, 1, 1, 4)
    predicted = torch.tensor([0, 1, 0, 2]).view(1, 1, 1, 4)
    logits = 100 * nn.functional.one_hot(predicted).movedim(-1, 1).float()
    assert segmentation_loss(logits, classes, 0).item() == pytest.approx(1 - (2 / 3 + 1) / 2, 1e-4)
    assert segmentation_loss(logits, classes, 1).item() == pytest.approx(25 + 1 / 6, 1e-4)


def test_an_organ_that_was_not_contoured_is_not_background():
    classes = torch.tensor([0, 0, 1, 1]).view(1, 1, 1, 4)

    def loss(predicted, known):
        logits = 100.0 * nn.functional.one_hot(torch.tensor([[[predicted]]]), 3).movedim(-1, 1)
        return segmentation_loss(logits, possible_classes(classes, torch.tensor([known])), 1).item()

    assert loss([0, 2, 1, 1], [True, False]) == pytest.approx(0, abs=1e-4)
    assert loss([0, 0, 1, 1], [True, False]) == pytest.approx(0, abs=1e-4)
    assert loss([0, 2, 1, 1], [True, True]) == pytest.approx(25 + 1 / 2, 1e-4)
    assert loss([0, 0, 2, 1], [True, False]) == pytest.approx(25 + 1 / 3, 1e-4)


def test_unsure_voxels_teach_nothing():
    classes = torch.tensor([0, UNSURE, 1, UNSURE]).view(1, 1, 1, 4)
    logits = torch.randn(1, 3, 1, 1, 4, requires_grad=True)
    segmentation_loss(logits, classes, 1).backward()
    assert (logits.grad.abs().amax(1).flatten() > 1e-6).tolist() == [True, False, True, False]


def test_thick_slices_are_pooled_later():
    hparams = {"unet_levels": 4, "unet_anisotropic": True, "spacing": [1, 1, 3]}
    assert fitting_patch([60, 60, 17], hparams) == [64, 64, 20]


def test_deterministic_pooling_gives_the_same_prediction():
    algorithm, patches = build(spacing=[1, 1, 3], unet_levels=3), torch.randn(2, 1, 8, 8, 8)
    expected = algorithm.predict(patches)
    torch.use_deterministic_algorithms(True)
    assert_identical(algorithm.predict(patches), expected)
