"""From a scan to the array that the network reads."""

import numpy as np
import SimpleITK as sitk

from domainbed.datasets.scans.geometry import to_model_grid
from domainbed.hyperparameters import Hparams

_KEPT_PERCENTILES = (0.5, 99.5)  # metal and coil hot spots would otherwise set the scale
_PERCENTILE_SAMPLE = 4_000_000


def preprocess(image: sitk.Image, hparams: Hparams) -> tuple[np.ndarray, sitk.Image]:
    """Normalised float16 voxels on the model's grid, and that grid."""
    grid = to_model_grid(image, hparams["spacing"])
    return normalise(sitk.GetArrayViewFromImage(grid), hparams["intensity_window"]), grid


def normalise(voxels: np.ndarray, window: list[float] | None) -> np.ndarray:
    """A fixed window maps to [-1, 1]. Without one, each volume gets mean 0 and deviation 1."""
    if window is not None:
        (low, high), centre, spread = window, np.mean(window), np.ptp(window) / 2
    else:
        sample = voxels.ravel()
        if sample.size > _PERCENTILE_SAMPLE:
            sample = np.random.default_rng(0).choice(sample, _PERCENTILE_SAMPLE)
        low, high = np.percentile(sample, _KEPT_PERCENTILES)
        sample = sample.clip(low, high).astype(np.float64)
        centre, spread = sample.mean(), sample.std() or 1
    normalised = voxels.clip(float(low), float(high))
    normalised -= centre
    normalised /= spread
    return normalised.astype(np.float16)
