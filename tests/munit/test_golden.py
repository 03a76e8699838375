"""Against numbers from the original MUNIT."""

import json

import numpy as np
import pytest
import torch

from munit import load_config, load_translator
from munit.losses import Translation, discriminator_loss, generator_losses, weighted_sum
from munit.networks import Discriminator
from munit.translator import load_generators
from tests.helpers import GOLDEN


def assert_matches(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected), rtol=0, atol=2e-5)


class Golden:
    def __init__(self, folder):
        self.paths = folder / "gen_00000001.pt", folder / "config.yaml"
        self.config = load_config(self.paths[1])
        self.pair, _ = load_generators(self.paths[0], self.config)
        self.cases = {k: torch.from_numpy(v) for k, v in np.load(folder / "cases.npz").items()}
        self.losses = json.loads((folder / "losses.json").read_text())
        self.judges = {}
        for side, state in torch.load(folder / "dis_00000001.pt").items():
            self.judges[side] = Discriminator(3, self.config.dis)
            self.judges[side].load_state_dict(state)


@pytest.fixture(params=["down1_zero", "down2_reflect"])
def golden(request):
    return Golden(GOLDEN / "munit" / request.param)


@pytest.mark.parametrize("case", ["b1", "b3", "b3_nonsquare"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_translations(golden, case, layout):
    x, style = golden.cases[f"{case}/x"], golden.cases[f"{case}/style"]
    translator = load_translator(*golden.paths, pixel_range="[-1, 1]").to(memory_format=layout)
    pixels = (x.contiguous(memory_format=layout) + 1) / 2
    assert_matches(translator(pixels, style) * 2 - 1, golden.cases[f"{case}/out_ab"])
    assert_matches(golden.pair.a.enc_style(x), golden.cases[f"{case}/style_a"])


def test_content_other_direction_and_discriminator(golden):
    a, b, cases = golden.pair.a, golden.pair.b, golden.cases
    assert_matches(a.enc_content(cases["b1/x"]), cases["b1/content_a"])
    assert_matches(a.decode(b.enc_content(cases["b1/x"]), cases["b1/style"]), cases["b1/out_ba"])
    assert_matches(golden.judges["a"](cases["b1/x"])[0], cases["b1/dis_a_0"])
    assert_matches(golden.judges["a"](cases["b1/x"])[1], cases["b1/dis_a_1"])


def test_losses(golden):
    cases, expected, total = golden.cases, golden.losses, 0
    for source, target in ("ab", "ba"):
        translation = Translation.make(
            getattr(golden.pair, source),
            getattr(golden.pair, target),
            cases[f"loss/x_{source}"],
            cases[f"loss/s_{target}"],
        )
        judge = golden.judges[target]
        judged = discriminator_loss(judge, cases[f"loss/x_{target}"], translation.output, "lsgan")
        assert_matches(judged, expected[f"loss_dis_{target}"])
        losses = generator_losses(translation, judge, golden.config)
        names = {
            "gan": f"adv_{target}",
            "recon_x": f"recon_x_{source}",
            "recon_s": f"recon_s_{target}",
            "recon_c": f"recon_c_{source}",
            "recon_x_cyc": f"cycrecon_x_{source}",
        }
        for ours, theirs in names.items():
            assert_matches(losses.get(ours, torch.zeros(())), expected[f"loss_gen_{theirs}"])
        total += weighted_sum(losses, golden.config)
    assert_matches(total, expected["loss_gen_total"])
