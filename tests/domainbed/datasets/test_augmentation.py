"""Against torchvision's operations on one image."""

from itertools import permutations

import pytest
import torch
from torchvision.transforms import RandomResizedCrop, functional

from domainbed.datasets import augmentation


def test_colour_jitter_in_every_order():
    orders = torch.tensor(list(permutations(range(4))))
    pixels, changes = torch.rand(24, 3, 8, 8), torch.rand(24, 4) * 0.6 - 0.3
    pixels[:, :, 0] = pixels[:, :1, 0]  # grey pixels have no hue
    operations = [
        lambda image, change: functional.adjust_brightness(image, 1 + change),
        lambda image, change: functional.adjust_contrast(image, 1 + change),
        lambda image, change: functional.adjust_saturation(image, 1 + change),
        functional.adjust_hue,
    ]
    jittered = augmentation.jitter_colours(pixels, changes, orders.argsort(1))
    for expected, order, amounts, actual in zip(pixels, orders, changes, jittered, strict=True):
        for index in order:
            expected = operations[index](expected, amounts[index].item())
        torch.testing.assert_close(actual, expected)


def test_crops_and_flips():
    pixels, flips = torch.rand(32, 3, 24, 24), torch.rand(32) < 0.5
    boxes = augmentation.crop_boxes(torch.rand(32, 22), 24)
    cropped = augmentation.resized_crop(pixels, boxes, flips)
    for image, box, flip, actual in zip(pixels, boxes.int().tolist(), flips, cropped, strict=True):
        left, top, width, height = box
        expected = functional.resized_crop(image, top, left, height, width, [24, 24])
        torch.testing.assert_close(actual, expected.flip(2) if flip else expected)


def test_crop_boxes_have_torchvisions_distribution():
    image = torch.empty(3, 224, 224)
    draws = [RandomResizedCrop.get_params(image, (0.7, 1), (3 / 4, 4 / 3)) for _ in range(4000)]
    theirs = torch.tensor(draws).float()[:, [1, 0, 3, 2]]
    ours = augmentation.crop_boxes(torch.rand(4000, 22), 224)
    assert ours.min() >= 0
    assert (ours[:, :2] + ours[:, 2:]).max() <= 224
    torch.testing.assert_close(torch.std_mean(ours, 0), torch.std_mean(theirs, 0), rtol=0, atol=1.5)


def test_each_image_has_its_own_draws_and_a_tenth_turn_grey():
    pixels = torch.rand(1, 3, 8, 8).repeat(2000, 1, 1, 1)
    augmented = augmentation.augment(pixels, torch.rand(2000, augmentation.DRAWS_PER_IMAGE))
    assert len(augmented.unique(dim=0)) == 2000
    assert 0 <= augmented.min() < augmented.max() <= 1
    assert 0.08 < (augmented[:, 0] == augmented[:, 1]).flatten(1).all(1).float().mean() < 0.12


@pytest.mark.parametrize("seed", range(10))
def test_any_image_stays_in_range_and_ignores_the_rest_of_its_batch(seed):
    torch.manual_seed(seed)
    side, crops = int(torch.randint(4, 40, ())), bool(seed % 2)
    pixels = (3 * torch.rand(6, 3, side, side) - 1).clamp(0, 1)
    pixels[0], pixels[1] = 0, 1
    draws = torch.rand(6, augmentation.DRAWS_PER_IMAGE)
    together = augmentation.augment(pixels, draws, crops)
    assert together.shape == pixels.shape
    assert 0 <= together.min() <= together.max() <= 1
    alone = [augmentation.augment(pixels[[k]], draws[[k]], crops) for k in range(6)]
    torch.testing.assert_close(together, torch.cat(alone), rtol=0, atol=1e-5)
