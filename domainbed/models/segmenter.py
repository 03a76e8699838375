"""Segmenting whole volumes with a sliding window."""

import math
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor, nn

from domainbed.datasets.scans.geometry import likeliest_class
from domainbed.datasets.scans.intensities import preprocess

if TYPE_CHECKING:
    from domainbed.algorithms import Algorithm

_OVERLAP = 0.5
_VOXELS_PER_BATCH = 2**20


class Segmenter(nn.Module):
    """Maps a SimpleITK image to a mask of the organs' ids on the same grid."""

    def __init__(self, algorithm: "Algorithm", step: int | None = None) -> None:
        super().__init__()
        self.algorithm, self.step = algorithm, step
        self.organs: dict[str, int] = algorithm.hparams["organs"]

    def forward(self, image: sitk.Image) -> sitk.Image:
        ids = np.array([0, *self.organs.values()])
        mask = sitk.GetImageFromArray(
            ids.astype(np.min_scalar_type(ids.max()))[self.classes(image)]
        )
        mask.CopyInformation(image)
        return mask

    def classes(self, image: sitk.Image) -> np.ndarray:
        """0 for background, then 1, 2, ... in the order of `organs`."""
        voxels, grid = preprocess(image, self.algorithm.hparams)
        maps = (probability.float().cpu().numpy() for probability in self.probabilities(voxels))
        return likeliest_class(maps, grid, image)

    def classes_on_model_grid(self, voxels: np.ndarray) -> np.ndarray:
        return self.probabilities(voxels).max(0).indices.byte().cpu().numpy()

    @torch.no_grad()
    def probabilities(self, voxels: np.ndarray) -> Tensor:
        """[class, z, y, x] for a preprocessed volume. In float16, which halves the memory."""
        from monai.inferers.utils import sliding_window_inference  # takes seconds to import

        patch = self.algorithm.hparams["patch_size"][::-1]
        weights = next(self.parameters())
        device = weights.device
        result = sliding_window_inference(
            torch.tensor(voxels)[None, None],
            patch,
            max(_VOXELS_PER_BATCH // math.prod(patch), 1),
            lambda patches: self.algorithm.predict(patches.to(weights.dtype)).softmax(1).half(),
            overlap=_OVERLAP,
            mode="gaussian",
            sw_device=device,
            device=device if voxels.size < 64 * _VOXELS_PER_BATCH else "cpu",
        )
        assert isinstance(result, Tensor)
        return result[0]
