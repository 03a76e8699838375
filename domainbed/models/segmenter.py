"""Segmenting whole volumes with a sliding window."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor, nn

from domainbed.core.errors import UserError
from domainbed.datasets.scans.intensities import preprocess
from domainbed.datasets.scans.islands import classes_on_own_grid, remove_islands

if TYPE_CHECKING:
    from domainbed.algorithms import Algorithm

_OVERLAP = 0.5
_VOXELS_PER_BATCH = 2**20


def mask_of_ids(classes: np.ndarray, organs: dict[str, int], image: sitk.Image) -> sitk.Image:
    """From classes 1, 2, ... to the organs' own ids, on the scan's grid."""
    ids = np.array([0, *organs.values()])
    mask = sitk.GetImageFromArray(ids.astype(np.min_scalar_type(ids.max()))[classes])
    mask.CopyInformation(image)
    return mask


class Segmenter(nn.Module):
    """Maps a SimpleITK image to a mask of the organs' ids on the same grid."""

    def __init__(self, algorithm: "Algorithm", step: int | None = None) -> None:
        super().__init__()
        self.algorithm, self.step = algorithm, step
        self.hparams = algorithm.hparams
        self.organs: dict[str, int] = self.hparams["organs"]
        names = self.hparams["one_piece_organs"] or []
        self.one_piece = [list(self.organs).index(name) + 1 for name in names]
        self.num_channels: int = getattr(algorithm, "num_channels", 1)
        self.can_mirror: bool = self.hparams["organs_have_sides"] is False
        self.training_range: dict[str, Any] | None = None  # of a loaded model's training scans

    def forward(self, image: sitk.Image) -> sitk.Image:
        return mask_of_ids(self.classes(image), self.organs, image)

    def classes(self, image: sitk.Image) -> np.ndarray:
        """0 for background, then 1, 2, ... in the order of `organs`."""
        voxels, grid = self.preprocess(image)
        probabilities = self.probabilities(voxels).cpu().numpy()
        return classes_on_own_grid(probabilities, self.one_piece, grid, image)

    def preprocess(self, image: sitk.Image) -> tuple[np.ndarray, sitk.Image]:
        """The voxels that the network reads, as [channel, z, y, x], and their grid."""
        if (count := image.GetNumberOfComponentsPerPixel()) != self.num_channels:
            raise UserError(f"the model takes {self.num_channels} channel(s), not {count}")
        return preprocess(image, self.hparams)

    def classes_on_model_grid(self, voxels: np.ndarray) -> np.ndarray:
        return self.cleaned(self.probabilities(voxels))

    def cleaned(self, probabilities: Tensor) -> np.ndarray:
        """The likeliest classes, without islands."""
        highest, classes = probabilities.max(0)
        return remove_islands(classes.byte().cpu().numpy(), self.one_piece, highest.cpu().numpy())

    @torch.no_grad()
    def probabilities(self, voxels: np.ndarray) -> Tensor:
        """[class, z, y, x] for a preprocessed volume. In float16, which halves the memory."""
        from monai.inferers.utils import sliding_window_inference  # takes seconds to import

        patch = self.hparams["patch_size"][::-1]
        weights = next(self.parameters())
        device = weights.device
        result = sliding_window_inference(
            torch.tensor(voxels)[None],
            patch,
            max(_VOXELS_PER_BATCH // math.prod(patch), 1),
            lambda patches: self.algorithm.predict(patches.to(weights.dtype)).softmax(1).half(),
            overlap=_OVERLAP,
            mode="gaussian",
            sw_device=device,
            device=device if voxels[0].size < 64 * _VOXELS_PER_BATCH else "cpu",
        )
        assert isinstance(result, Tensor)
        return result[0]
