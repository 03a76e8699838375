"""Affine and intensity augmentation of patches, on the device, with separate draws for each."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.core.distributed import world
from domainbed.hyperparameters import Hparam, Hparams

HPARAMS = {
    "affine_augmentation": Hparam(True),
    "intensity_augmentation": Hparam(True),
    # Strengths. Brightness and noise are in the units of the normalised image.
    "brightness": Hparam(0.3),
    "contrast": Hparam(0.3),
    "gamma": Hparam(0.5),
    "bias_field": Hparam(0.6),
    "noise": Hparam(0.25),
}
_DEGREES = (15, 5, 5)  # about z, y and x: patients turn on the couch more than they tilt
_ZOOM = 0.15
_SHIFT = 0.08  # of the patch
_MARGIN = 0.2  # on each side, so that a moved patch is still filled with real voxels
_BIAS_KNOTS = 4


def _signed(count: int, like: Tensor) -> Tensor:
    """Uniform draws in [-1, 1): `count` for each patch."""
    return 2 * world().rand(len(like), count, device=like.device) - 1


class AffineAugmentation(nn.Module):
    """Turns, zooms and shifts in millimetres, so that thick slices are not sheared."""

    angles: Tensor
    movable: Tensor
    half_patch_mm: Tensor
    half_margin_mm: Tensor

    def __init__(self, hparams: Hparams) -> None:
        super().__init__()
        self.enabled = hparams["affine_augmentation"]
        self.patch: list[int] = hparams["patch_size"][::-1]
        self.with_margin = [
            side + 2 * math.ceil(side * _MARGIN) * (self.enabled and side > 1)
            for side in self.patch
        ]
        movable = torch.tensor(self.patch) > 1
        both_others_movable = movable.roll(1) & movable.roll(2)
        half_voxel = torch.tensor(hparams["spacing"]) / 2
        for name, value in {
            "angles": torch.tensor(_DEGREES).deg2rad() * both_others_movable,
            "movable": movable.flip(0),  # from here on x, y, z: the order of a sampling grid
            "half_patch_mm": half_voxel * torch.tensor(self.patch[::-1]),
            "half_margin_mm": half_voxel * torch.tensor(self.with_margin[::-1]),
        }.items():
            self.register_buffer(name, value, persistent=False)

    def forward(
        self, images: Tensor, classes: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        if not self.enabled:
            return images, classes
        grid = self._grid(*_signed(7, images).split([3, 1, 3], dim=1))
        if classes is not None:
            classes = F.grid_sample(classes.to(grid.dtype), grid, "nearest", align_corners=False)
        return F.grid_sample(images, grid, align_corners=False), classes

    def _grid(self, turn: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
        about_z, about_y, about_x = (turn * self.angles).unbind(1)
        rotation = _rotation(about_z, 0) @ _rotation(about_x, 1) @ _rotation(about_y, 2)
        scale = (1 + _ZOOM * zoom * self.movable) * self.half_patch_mm
        offset = 2 * _SHIFT * shift * self.movable * self.half_patch_mm
        to_mm = torch.cat([rotation * scale[:, None, :], offset[:, :, None]], dim=2)
        size = [len(turn), 1, *self.patch]
        return F.affine_grid(to_mm / self.half_margin_mm[:, None], size, align_corners=False)


def _rotation(angle: Tensor, first_axis: int) -> Tensor:
    """In the plane of `first_axis` and the next."""
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    matrix = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
    return matrix.roll((first_axis, first_axis), (1, 2))


def augment_intensities(images: Tensor, hparams: Hparams) -> Tensor:
    """A strength of 0 leaves that change out."""
    if not hparams["intensity_augmentation"]:
        return images
    brightness, contrast, gamma, bias, noise = _signed(5, images).T[..., None, None, None, None]
    voxels = (2, 3, 4)
    if hparams["gamma"] or hparams["bias_field"]:
        darkest = images.amin(voxels, keepdim=True)
        span = images.amax(voxels, keepdim=True) - darkest + 1e-6
        knots = _signed(2 * _BIAS_KNOTS**3, images).view(-1, 2, *[_BIAS_KNOTS] * 3)
        fields = F.interpolate(knots, images.shape[2:], mode="trilinear", align_corners=True)
        # A coil scales the signal; scatter adds to it.
        gain, offset = (hparams["bias_field"] * bias * fields).split(1, dim=1)
        shaded = ((images - darkest) / span) ** (hparams["gamma"] * gamma).exp()
        images = darkest + span * shaded * gain.exp() + offset
    mean = images.mean(voxels, keepdim=True)
    images = mean + (images - mean) * (hparams["contrast"] * contrast).exp()
    images = images + hparams["brightness"] * brightness
    return images + hparams["noise"] * noise * world().randn(*images.shape, device=images.device)
