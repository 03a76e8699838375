"""Affine and intensity augmentation of patches, on the device, with separate draws for each."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.core.distributed import world
from domainbed.hyperparameters import Hparam, Hparams

HPARAMS = {
    "affine_augmentation": Hparam(True),
    "zoom": Hparam(0.3, below=1, former=0.15),
    "shift": Hparam(0.18, maximum=0.5, former=0.08),  # as a share of the patch
    "intensity_augmentation": Hparam(True),
    # Strengths. Brightness and noise are in the units of the normalised image.
    "brightness": Hparam(0.3),
    "contrast": Hparam(0.3),
    "gamma": Hparam(0.5),
    "bias_field": Hparam(0.6),
    "noise": Hparam(0.25),
}
_DEGREES = (15, 5, 5)  # about z, y and x: patients turn on the couch more than they tilt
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
    voxel_centres: Tensor

    def __init__(self, hparams: Hparams) -> None:
        super().__init__()
        self.enabled = hparams["affine_augmentation"]
        self.zoom, self.shift = hparams["zoom"], hparams["shift"]
        self.patch: list[int] = hparams["patch_size"][::-1]
        self.with_margin = [
            side + 2 * math.ceil(side * _MARGIN) * (self.enabled and side > 1)
            for side in self.patch
        ]
        movable = torch.tensor(self.patch) > 1
        both_others_movable = movable.roll(1) & movable.roll(2)
        half_voxel = torch.tensor(hparams["spacing"]) / 2
        centres = [(2 * torch.arange(side) + 1) / side - 1 for side in self.patch]
        for name, value in {
            "angles": torch.tensor(_DEGREES).deg2rad() * both_others_movable,
            "movable": movable.flip(0),  # from here on x, y, z: the order of a sampling grid
            "half_patch_mm": half_voxel * torch.tensor(self.patch[::-1]),
            "half_margin_mm": half_voxel * torch.tensor(self.with_margin[::-1]),
            # Kept, because F.affine_grid reads the host for a side of 1, which a graph cannot.
            "voxel_centres": torch.cartesian_prod(*centres).flip(1),
        }.items():
            self.register_buffer(name, value, persistent=False)

    def forward(
        self, images: Tensor, classes: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        images = images.to(self.half_patch_mm.dtype)
        if not self.enabled:
            return images, classes
        grid = self._grid(*_signed(7, images).split([3, 1, 3], dim=1))
        if classes is not None:
            classes = F.grid_sample(classes.to(grid.dtype), grid, "nearest", align_corners=False)
        return F.grid_sample(images, grid, align_corners=False), classes

    def _grid(self, turn: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
        about_z, about_y, about_x = (turn * self.angles).unbind(1)
        rotation = _rotation(about_z, 0) @ _rotation(about_x, 1) @ _rotation(about_y, 2)
        scale = (1 + self.zoom * zoom * self.movable) * self.half_patch_mm
        offset = 2 * self.shift * shift * self.movable * self.half_patch_mm
        places_mm = self.voxel_centres @ (rotation * scale[:, None, :]).mT + offset[:, None]
        return (places_mm / self.half_margin_mm).view(len(turn), *self.patch, 3)


def _rotation(angle: Tensor, first_axis: int) -> Tensor:
    """In the plane of `first_axis` and the next."""
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    matrix = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
    return matrix.roll((first_axis, first_axis), (1, 2))


def augment_intensities(images: Tensor, hparams: Hparams) -> Tensor:
    """Each channel has its own draws. A strength of 0 leaves that change out."""
    if not hparams["intensity_augmentation"]:
        return images
    channels = images.shape[1]
    draws = _signed(5 * channels, images).view(-1, 5, channels, 1, 1, 1)
    brightness, contrast, gamma, bias, noise = draws.unbind(1)
    voxels = (2, 3, 4)
    if hparams["gamma"] or hparams["bias_field"]:
        darkest = images.amin(voxels, keepdim=True)
        span = images.amax(voxels, keepdim=True) - darkest + 1e-6
        knots = _signed(2 * channels * _BIAS_KNOTS**3, images).unflatten(
            1, (-1, *[_BIAS_KNOTS] * 3)
        )
        fields = F.interpolate(knots, images.shape[2:], mode="trilinear", align_corners=True)
        # A coil scales the signal; scatter adds to it.
        gain, offset = (hparams["bias_field"] * bias * field for field in fields.chunk(2, dim=1))
        shaded = ((images - darkest) / span) ** (hparams["gamma"] * gamma).exp()
        images = darkest + span * shaded * gain.exp() + offset
    mean = images.mean(voxels, keepdim=True)
    images = mean + (images - mean) * (hparams["contrast"] * contrast).exp()
    images = images + hparams["brightness"] * brightness
    return images + hparams["noise"] * noise * world().randn(*images.shape, device=images.device)
