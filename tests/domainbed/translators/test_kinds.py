"""What every translator for images must do, and each one's formula."""

import numpy as np
import pytest
import torch

from domainbed.core.errors import UserError
from domainbed.translators import KINDS, Context, make_translator
from domainbed.translators.randomness import FixedRandomness
from domainbed.translators.stain import DAB, EOSIN, HAEMATOXYLIN
from domainbed.translators.trial import try_translator

UNTRAINED = [name for name, kind in KINDS.items() if kind.NEEDS_PIXELS and name != "munit"]
SHAPE = (3, 12, 17)


def images(count=6, shape=SHAPE, seed=0):
    return 0.2 + 0.6 * FixedRandomness(seed).uniform(count, np.prod(shape)).view(count, *shape)


def build(choice, shape=SHAPE, **hparams):
    return make_translator(choice, Context(hparams, shape, True, lambda _: images(1, shape, 9)))


@pytest.mark.parametrize("choice", [*UNTRAINED, UNTRAINED])
def test_it_changes_each_image_by_its_own_draws_alone(choice):
    translator, pixels = build(choice), images(1).repeat(6, 1, 1, 1)
    draws = translator.draw(6, FixedRandomness(1))
    translated = translator(pixels, draws)
    assert draws.shape == (6, translator.num_draws)
    assert translated.shape == pixels.shape
    assert 0 <= translated.min() <= translated.max() <= 1
    assert len(torch.cat([pixels[:1], translated]).unique(dim=0)) == 7
    channels_last = pixels[2:4].contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(translator(channels_last, draws[2:4]), translated[2:4])


@pytest.mark.parametrize("name", UNTRAINED)
def test_the_change_grows_with_the_strength_from_nothing(name):
    default, pixels = KINDS[name].HPARAMS[f"{name}_strength"].default, images()
    changes = []
    for share in (0, 0.05, 1):
        translator = build(name, **{f"{name}_strength": share * default})
        translated = translator(pixels, translator.draw(6, FixedRandomness(1)))
        changes.append((translated - pixels).abs().mean())
    assert changes[0] < 1e-5 < changes[1] < changes[2]


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("name", sorted(set(UNTRAINED) - {"stain"}))
def test_digits_of_one_or_two_channels_and_blank_images_work(name, channels):
    pixels = images(shape=(channels, 16, 16))
    pixels[0] = 0
    assert try_translator(build(name, pixels.shape[1:]), pixels).shape == (4, *pixels.shape)


def test_stain_follows_its_formula():
    pixels, draws = images(1), FixedRandomness(2).uniform(1, 6)
    stains = np.array([HAEMATOXYLIN, EOSIN, DAB])
    scale, shift = 0.1 * (2 * draws.numpy().reshape(2, 3) - 1)
    densities = -np.log(255 * pixels[0].numpy().T) @ np.linalg.inv(stains)
    expected = (np.exp(-((1 + scale) * densities + shift) @ stains) / 255).clip(0, 1)
    assert pytest.approx(expected, abs=1e-4) == build("stain")(pixels, draws)[0].numpy().T


def test_fourier_mixes_amplitudes_and_keeps_phases():
    pixels = 0.5 + (images(1) - 0.5) / 4
    own, partner = torch.fft.fft2(pixels), torch.fft.fft2(images(1, seed=9))
    mixed = torch.fft.fft2(build("fourier")(pixels, torch.tensor([[0.0, 0.25]])))
    expected = (0.75 * own.abs() + 0.25 * partner.abs()) * own.sgn()
    torch.testing.assert_close(mixed, expected, atol=1e-3, rtol=0)


def test_a_random_convolution_of_one_pixel_mixes_only_channels():
    translator, pixels = build("randconv"), images(1)
    kernel = torch.randn(3, 3, 3, 3)
    kernel[..., 1, 1] = 5 * torch.eye(3).flip(0)
    draws = torch.cat([torch.tensor([1.0, 0.0]), kernel.flatten()])[None]
    torch.testing.assert_close(translator(pixels, draws), pixels.flip(1))


def test_affine_turns_images_and_maps_alike(monkeypatch):
    monkeypatch.setattr("domainbed.translators.affine._DEGREES", 90)
    translator, pixels = (
        build(["affine", "colour"], (3, 8, 8), affine_strength=1),
        images(2, (3, 8, 8)),
    )
    draws = torch.tensor([[choice, 1, 0.5, 0.5, 0.5, *[0.9] * 4] for choice in (0.1, 0.9)])
    torch.testing.assert_close(translator(pixels, draws)[0], pixels[0].rot90(1, (1, 2)))
    expected = torch.stack([pixels[0].rot90(1, (1, 2)), pixels[1]])
    torch.testing.assert_close(translator.warp(pixels, draws), expected)


def test_a_list_gives_each_image_one_of_its_translators():
    translator = build([torch.zeros_like, torch.ones_like])
    means = translator.translate(images(400)).mean((1, 2, 3))
    assert set(means.tolist()) == {0, 1}
    assert means.mean() == pytest.approx(0.5, abs=0.1)
    assert not translator.is_capturable


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x[:, :1], r"into \(6, 1, 12, 17\)"),
        (lambda x: x / 0 * 0, "NaN"),
        (lambda x: x, "changed no image"),
        (lambda x: 255 * x, r"not in \[0, 1\]"),
        (lambda x: x.numpy(), "float tensor, not float32"),
        (lambda x: None, "float tensor, not NoneType"),
    ],
)
def test_a_function_that_is_of_no_use_is_refused(function, cause):
    with pytest.raises(UserError, match=cause):
        try_translator(build(function), images())


def test_a_function_may_work_in_place_or_only_now_and_then():
    pixels, calls = images(), iter(range(99))
    translator = build(lambda x: x.mul_(0.5) if next(calls) == 7 else x)
    assert try_translator(translator, pixels)[-1].equal(images() / 2)
    assert pixels.equal(images())
