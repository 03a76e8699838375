"""From a scan to the array that the network reads."""

from collections.abc import Callable, Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.filters import threshold_otsu

from domainbed.datasets.scans.geometry import channels, to_model_grid
from domainbed.datasets.scans.padding import fill_padding, find_padding
from domainbed.datasets.scans.recipe import ZSCORE_WITH_PADDING
from domainbed.hyperparameters import Hparams

_KEPT_PERCENTILES = (0.5, 99.5)  # metal and coil hot spots would otherwise set the scale
_LARGEST_SAMPLE = 4_000_000
_QUANTILES = 1024
_SHADING_MM = 20
_SHADING_REMOVED = 0.6  # to remove all of it is to remove the contrast between large organs too

# In Hounsfield units.
_AIR, _DENSEST_BONE = -1000, 3000
_ABOVE_LUNG = -500
_FAT = -100
_SOFT_TISSUE = 150  # the median of a body lies this near to water
_AIR_TO_TISSUE = 400  # at least, even in a cone-beam scan of poor contrast
_LINEAR_RANGE = 100


def preprocess(image: sitk.Image, hparams: Hparams) -> tuple[np.ndarray, sitk.Image]:
    """Normalised float16 voxels on the model's grid, as [channel, z, y, x], and that grid."""
    methods, scans = hparams["normalisation"], channels(image)
    if isinstance(methods, str):
        methods = [methods] * len(scans)
    normalised = []
    for scan, method in zip(scans, methods, strict=True):
        filled = scan if method == ZSCORE_WITH_PADDING else fill_padding(scan)
        grid = to_model_grid(filled, hparams["spacing"])
        voxels = sitk.GetArrayViewFromImage(grid)
        if method == "local_rank":
            voxels = reduce_shading(voxels, grid.GetSpacing()[::-1])
        normalised.append(normalise(voxels, method, hparams["intensity_window"]))
    return np.stack(normalised), grid


def normalise(voxels: np.ndarray, method: str, window: list[float] | None = None) -> np.ndarray:
    """One channel, as [z, y, x]. A window maps to [-1, 1], and takes the place of the method."""
    if window is not None:
        normalised = _rescale(voxels, window[0], window[1], np.mean(window), np.ptp(window) / 2)
    elif method == ZSCORE_WITH_PADDING:
        normalised = _zscore(voxels, _sample(voxels))
    else:
        normalised = _METHODS[method](voxels, _sample(_field_of_view(voxels)))
    return normalised.astype(np.float16)


def reduce_shading(voxels: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Divide by a power of the local mean. Next to a coil, all tissues would have the top ranks."""
    signal, inside = voxels - voxels.min(), (~find_padding(voxels)).astype(np.float32)
    if not signal.any():
        return signal
    sigma = _SHADING_MM / np.array(spacing)
    total, weight = (ndimage.gaussian_filter(x, sigma, mode="constant") for x in (signal, inside))
    local_mean = total / (weight + 1e-6) + 1e-3 * signal.sum() / inside.sum()
    return signal / local_mean**_SHADING_REMOVED


def has_range_of_ct(low: float, high: float) -> bool:
    """From a low and a high percentile. No magnitude image reaches down to fat or air."""
    return 2 * _AIR < low < _FAT / 2 and high < _DENSEST_BONE


def is_calibrated_ct(voxels: np.ndarray) -> bool:
    """Whether the values are Hounsfield units: some are fat or air, and the body is near water."""
    sample = _sample(voxels)
    body = sample[sample > _ABOVE_LUNG]
    has_fat_or_air = np.percentile(sample, 1) < _FAT / 2
    return bool(has_fat_or_air and body.size and abs(np.median(body)) < _SOFT_TISSUE)


def _field_of_view(voxels: np.ndarray) -> np.ndarray:
    padding = find_padding(voxels)
    return voxels if padding.all() else voxels[~padding]


def _sample(voxels: np.ndarray) -> np.ndarray:
    if voxels.size <= _LARGEST_SAMPLE:
        return voxels.ravel()
    return np.random.default_rng(0).choice(voxels.ravel(), _LARGEST_SAMPLE)


def _rescale(
    voxels: np.ndarray, low: float, high: float, centre: np.floating, spread: np.floating
) -> np.ndarray:
    rescaled = voxels.clip(float(low), float(high))
    rescaled -= centre
    rescaled /= spread
    return rescaled


def _zscore(voxels: np.ndarray, sample: np.ndarray) -> np.ndarray:
    low, high = np.percentile(sample, _KEPT_PERCENTILES)
    sample = sample.clip(low, high).astype(np.float64)
    return _rescale(voxels, low, high, sample.mean(), sample.std() or np.float64(1))


def _rank(voxels: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Each value's rank in the scan, at mean 0 and deviation 1. Ties share their mean rank."""
    ordered = np.sort(sample)
    levels = np.unique(ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).astype(int)])
    below, up_to = ordered.searchsorted(levels, "left"), ordered.searchsorted(levels, "right")
    ranks = np.interp(voxels, levels, (below + up_to) / (2 * len(ordered)), left=0, right=1)
    return (ranks - 0.5) * np.sqrt(12)


def _hounsfield(voxels: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """One curve for every scan: linear in soft tissue, and flatter towards air and bone."""
    if not is_calibrated_ct(voxels):
        voxels = _calibrate(voxels, sample)
    return np.arcsinh(voxels.clip(_AIR, _DENSEST_BONE) / _LINEAR_RANGE)


def _calibrate(voxels: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Rough Hounsfield units for a scan that has none, such as a cone-beam CT.

    The median of the body becomes water. The scale comes from the air around the body, or, in a
    scan that was cut out of the body, from its darkest tissue, which is taken for fat.
    """
    everything, corners = _sample(voxels), np.median(voxels[:, [0, 0, -1, -1], [0, -1, 0, -1]])
    darkest, brightest = np.percentile(everything, _KEPT_PERCENTILES)
    body = everything[everything >= threshold_otsu(everything.clip(darkest, brightest))]
    gap = np.median(body) - corners
    if gap > _AIR_TO_TISSUE and corners - darkest < gap / 4:
        return (voxels - np.median(body)) * (-_AIR / gap)
    fat, water = np.percentile(sample, (1, 50))
    return (voxels - water) * (-_FAT / (water - fat) if water > fat else 1)


_METHODS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "auto": _rank,  # until it is planned
    "local_rank": _rank,
    "rank": _rank,
    "ct": _hounsfield,
    "zscore": _zscore,
}
