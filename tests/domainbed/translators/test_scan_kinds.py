"""The translators for scans, whose values have no fixed range."""

import pytest
import torch

from domainbed.translators import Context, make_translator
from domainbed.translators.randomness import FixedRandomness

NAMES = ["bias_field", "curve", "gin"]


def build(choice, shape, **hparams):
    return make_translator(choice, Context(hparams, shape, holds_pixels=False))


@pytest.mark.parametrize("shape", [(1, 9, 12), (1, 1, 9, 12), (3, 4, 9, 12)])
@pytest.mark.parametrize("choice", [*NAMES, NAMES])
def test_each_scan_changes_by_its_own_draws_and_keeps_its_moments(choice, shape):
    translator, scan = build(choice, shape), 3 * torch.randn(1, *shape) - 5
    scans, draws = scan.expand(6, *shape), translator.draw(6, FixedRandomness(1))
    translated = translator(scans, draws)
    assert draws.shape == (6, translator.num_draws)
    assert torch.pdist(torch.cat([scan, translated]).flatten(1)).min() > 1e-2
    torch.testing.assert_close(translator(scans[2:4], draws[2:4]), translated[2:4])
    moments = [torch.std_mean(x.flatten(2), 2) for x in (scans, translated)]
    torch.testing.assert_close(*moments, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_the_change_grows_with_the_strength_from_nothing(name):
    scans, changes = torch.randn(4, 2, 3, 8, 8), []
    scans[0] = 0
    for strength in (0, 0.05, 1):
        translator = build(name, scans.shape[1:], **{f"{name}_strength": strength})
        translated = translator(scans, translator.draw(4, FixedRandomness(1)))
        changes.append((translated - scans).abs().mean())
    assert changes[0] < 1e-4 < changes[1] < changes[2]


def test_a_falling_curve_gives_the_negative():
    scan = torch.randn(1, 1, 2, 8, 8)
    draws = torch.cat([torch.ones(1), torch.linspace(1, 0, 6)])[None]
    negative = build("curve", scan.shape[1:])(scan, draws)
    torch.testing.assert_close(negative, 2 * scan.mean() - scan, atol=1e-4, rtol=0)


def test_random_convolutions_stay_within_a_slice():
    scan = torch.randn(1, 1, 3, 8, 8)
    translator = build("gin", scan.shape[1:])
    draws, order = translator.draw(1, FixedRandomness(0)), [1, 0, 2]
    expected = translator(scan, draws)[:, :, order]
    torch.testing.assert_close(translator(scan[:, :, order], draws), expected)
