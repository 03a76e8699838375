import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from mbdg_wilds.randaugment import CHANGES, RandAugment, change

SIDE = 48
IMAGE = Image.fromarray(np.random.default_rng(0).integers(40, 200, (SIDE, SIDE, 3), np.uint8))


def in_pillow(name, strength):
    kept, amount = 0.05 + 0.9 * strength, 0.3 * (2 * strength - 1)

    def moved(*matrix):
        return IMAGE.transform(IMAGE.size, Image.AFFINE, matrix)

    return {
        "identity": IMAGE,
        "autocontrast": ImageOps.autocontrast(IMAGE),
        "equalize": ImageOps.equalize(IMAGE),
        "posterize": ImageOps.posterize(IMAGE, int(4 + 4 * strength)),
        "solarize": ImageOps.solarize(IMAGE, 256 * strength),
        "brightness": ImageEnhance.Brightness(IMAGE).enhance(kept),
        "colour": ImageEnhance.Color(IMAGE).enhance(kept),
        "contrast": ImageEnhance.Contrast(IMAGE).enhance(kept),
        "sharpness": ImageEnhance.Sharpness(IMAGE).enhance(kept),
        "rotate": IMAGE.rotate(100 * amount),
        "shear_x": moved(1, amount, 0, 0, 1, 0),
        "shear_y": moved(1, 0, 0, amount, 1, 0),
        "shift_x": moved(1, 0, amount * SIDE, 0, 1, 0),
        "shift_y": moved(1, 0, 0, 0, 1, amount * SIDE),
    }[name]


@pytest.mark.parametrize("strength", [0.21, 0.67])
def test_each_change_is_pillows(strength):
    pixels = torch.tensor(np.array(IMAGE)).permute(2, 0, 1).expand(len(CHANGES), -1, -1, -1) / 255
    kinds = torch.arange(len(CHANGES)).view(-1, 1, 1, 1)
    changed = 255 * change(pixels, kinds, torch.full(kinds.shape, strength)).permute(0, 2, 3, 1)
    for name, ours in zip(CHANGES, changed.numpy(), strict=True):
        is_close = np.abs(ours - np.array(in_pillow(name, strength))) < 1.5
        assert is_close.mean() > 0.995, name  # a turn may round a pixel the other way


def test_it_mirrors_and_cuts_a_square_out():
    images = torch.rand(1, 3, 20, 20)
    result = RandAugment()(images, torch.tensor([[0, 0, 0, 0, 0, 0.45, 0.5, 0.25]]))
    differs = (result != images.flip(3)).all(1)[0].nonzero()
    assert (differs.amin(0).tolist(), differs.amax(0).tolist(), len(differs)) == (
        [2, 7],
        [6, 11],
        25,
    )


def test_it_reads_nothing_on_the_host():
    images, draws = torch.empty(2, 3, 8, 8, device="meta"), torch.empty(2, 8, device="meta")
    assert RandAugment().to("meta")(images, draws).shape == images.shape
