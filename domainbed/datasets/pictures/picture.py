"""A decoded picture, whatever its format was."""

from typing import NamedTuple

import numpy as np


class Picture(NamedTuple):
    """Upright. uint8 values are ready to show; any other type is deep, and needs a range."""

    values: np.ndarray  # [height, width, 1 or 3]
    alpha: np.ndarray | None = None  # uint8 [height, width]

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8


def from_samples(samples: np.ndarray, orientation: object = 1, has_alpha: bool = False) -> Picture:
    """From [height, width] or [height, width, channel], as stored under an EXIF orientation."""
    samples, alpha = _upright(np.atleast_3d(samples), orientation), None
    if has_alpha:
        samples, alpha = samples[..., :-1], samples[..., -1]
        if alpha.dtype != np.uint8:
            opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
            alpha = (alpha.clip(0, opaque) * np.float32(255 / opaque)).round().astype(np.uint8)
    if samples.shape[2] == 2:  # two stains are shown as red and green
        samples = np.pad(samples, ((0, 0), (0, 0), (0, 1)))
    if samples.dtype.kind in "iu" and samples.itemsize > 1 and _is_widened(samples):
        samples = (samples >> 8).astype(np.uint8)
    return Picture(samples, alpha)


def _is_widened(samples: np.ndarray) -> bool:
    """Editors save 8 bits as 16 by repeating each byte. That is a copy of the 8-bit picture."""
    return not (samples % 257).any() and samples.min() >= 0 and samples.max() <= 65535


def _upright(samples: np.ndarray, orientation: object) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
