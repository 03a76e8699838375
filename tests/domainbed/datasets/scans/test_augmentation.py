import pytest
import torch

from domainbed.datasets.scans.augmentation import AffineAugmentation, augment_intensities
from domainbed.hparams_registry import default_hparams

STRENGTHS = ["brightness", "contrast", "gamma", "bias_field", "noise"]
HPARAMS = default_hparams("UNet", "Volumes") | {"spacing": [1, 1, 3], "patch_size": [48, 48, 16]}


def test_image_and_mask_move_together_and_a_ball_stays_round():
    affine = AffineAugmentation(HPARAMS | {"zoom": 0.15, "shift": 0.08})
    axes = [
        (torch.arange(n) - (n - 1) / 2) * mm
        for n, mm in zip(affine.with_margin, (3, 1, 1), strict=True)
    ]
    ball = torch.stack(torch.meshgrid(*axes, indexing="ij")).norm(dim=0) < 14
    balls = ball.expand(16, 1, -1, -1, -1)
    images, classes = affine(balls.float(), balls.byte())
    assert images.shape == classes.shape == (16, 1, 16, 48, 48)
    assert len(classes.unique(dim=0)) == 16
    assert ((images > 0.5) != classes).sum() < 0.06 * classes.sum()
    for moved in classes[:, 0]:
        variances = torch.linalg.eigvalsh((moved.nonzero() * torch.tensor([3.0, 1, 1])).T.cov())
        assert variances.max() / variances.min() < 1.25


def test_without_a_draw_the_patch_is_the_middle_of_its_surroundings(monkeypatch):
    affine = AffineAugmentation(HPARAMS)
    monkeypatch.setattr(torch, "rand", lambda *shape, device: torch.full(shape, 0.5))
    images = torch.randn(2, 3, *affine.with_margin)
    torch.testing.assert_close(
        affine(images)[0], images[..., 4:-4, 10:-10, 10:-10], atol=1e-4, rtol=0
    )


def test_each_channel_gets_its_own_change_of_intensity():
    images = torch.randn(1, 1, 4, 8, 8).repeat(1, 3, 1, 1, 1)
    changed = augment_intensities(images, HPARAMS | {"noise": 0})
    assert torch.pdist(changed[0].flatten(1)).min() > 0.1


def test_a_single_slice_is_never_tilted_out_of_its_plane():
    affine = AffineAugmentation(HPARAMS | {"patch_size": [48, 48, 1], "zoom": 0.15, "shift": 0.08})
    images, _ = affine(torch.ones(16, 1, *affine.with_margin))
    torch.testing.assert_close(images[..., 8:-8, 8:-8], torch.ones(16, 1, 1, 32, 32))


@pytest.mark.parametrize("kept", [*STRENGTHS, None])
def test_each_intensity_change_works_alone(kept):
    images = torch.randn(1, 1, 4, 8, 8).repeat(6, 1, 1, 1, 1)
    hparams = HPARAMS | {name: 0 for name in STRENGTHS if name != kept}
    change = augment_intensities(images, hparams) - images
    if kept is None:
        assert change.abs().max() < 1e-5
        return
    assert torch.pdist(change.flatten(1)).min() > 1e-3
    assert (change.flatten(1).std(1).max() < 1e-5) == (kept == "brightness")
