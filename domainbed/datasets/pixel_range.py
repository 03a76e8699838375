"""Which values of a deep picture, one of more than 8 bits, become black and white."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from domainbed.hyperparameters import Form, Hparam

Range = tuple[float, float]

FULL_16_BITS: Range = (0, 65536)
_SAMPLED_VALUES = 1_000_003
_OUTLIERS = 0.001  # of a picture's values at each end, such as a camera's hot pixels
_ODD_PICTURES = 0.01
_MANY_PICTURES = 0.1
_FAINT = 1 / 8  # of the range


def _is_setting(value: Any) -> bool:
    if not isinstance(value, list):
        return value in ("auto", "each_image")
    is_number = [type(end) in (int, float) and abs(end) < 1e30 for end in value]
    return is_number == [True, True] and value[0] < value[1]


PIXEL_RANGE = Hparam(
    "auto",
    form=Form("auto, each_image or a rising pair such as [0, 4096]", _is_setting),
    former=list(FULL_16_BITS),
)


def extremes(values: np.ndarray) -> Range:
    sample = values.flat[:: values.size // _SAMPLED_VALUES + 1]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        raise ValueError("none of its values is a number")
    low, high = np.quantile(sample, (_OUTLIERS, 1 - _OUTLIERS), method="nearest")
    return float(low), float(high)


def range_for(lows: Sequence[float], highs: Sequence[float]) -> Range:
    """One range for pictures with these extremes.

    Values that start near 0 get a power of two, as a camera's do. Other training domains then
    mostly give the same range, and share a cache.
    """
    low = float(np.quantile(lows, _ODD_PICTURES, method="lower"))
    high = float(np.quantile(highs, 1 - _ODD_PICTURES, method="higher"))
    if low < high and not 0 <= low <= high / 2:
        return low, high
    return 0.0, 2.0 ** math.ceil(math.log2(high)) if high > 0 else 1.0


def to_bytes(values: np.ndarray, pixel_range: Range) -> np.ndarray:
    low, high = pixel_range
    scaled = values.astype(np.float32)
    scaled -= low
    scaled *= 256 / (high - low)
    return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).astype(np.uint8)


def deep_pictures(facts: np.ndarray) -> np.ndarray:
    return facts[~np.isnan(facts["high"])]


def choose_range(setting: Any, training_facts: Sequence[np.ndarray]) -> Range | None:
    """None gives each picture its own, as it must if no training picture is deep."""
    if not isinstance(setting, str):
        return float(setting[0]), float(setting[1])
    deep = list(map(deep_pictures, training_facts))
    if setting == "each_image" or not any(map(len, deep)):
        return None
    pooled = np.concatenate(deep)
    return range_for(pooled["low"].tolist(), pooled["high"].tolist())


def range_misfit(name: str, facts: np.ndarray, pixel_range: Range | None) -> str | None:
    """Says so if the pictures would be nearly blank, as another bit depth makes them."""
    if pixel_range is None or not len(deep := deep_pictures(facts)):
        return None
    low, high = pixel_range
    # Sparse pictures are mostly dark, so a domain is faint only if even its brightest are.
    is_faint = min(deep["high"].max(), high) - max(deep["low"].min(), low) < _FAINT * (high - low)
    visible = deep["high"].clip(low, high) - deep["low"].clip(low, high)
    is_clipped = visible < (deep["high"] - deep["low"]) / 4
    if not is_faint and is_clipped.mean() < _MANY_PICTURES:
        return None
    misfits = deep if is_faint else deep[is_clipped]
    typical = np.median(misfits["low"]), np.median(misfits["high"])
    return (
        f"{name} has values of about {typical[0]:g} to {typical[1]:g}, "
        f"unlike the training images' range of {low:g} to {high:g}"
    )
