"""A decoded picture, whatever its format was, and the limits on its size."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

MAX_PIXELS = 80_000_000
MAX_SIDE = 100_000
_LARGE_PIXELS = 16_000_000
_large_picture_lock = threading.RLock()


class Picture(NamedTuple):
    """Upright. uint8 values are ready to show; any other type is deep, and needs a range."""

    values: np.ndarray  # [height, width, 1 or 3]
    alpha: np.ndarray | None = None  # uint8 [height, width]

    @property
    def is_deep(self) -> bool:
        return self.values.dtype != np.uint8


def room_for(width: int, height: int) -> AbstractContextManager[object]:
    """Refuse a picture past the limits, and let one thread at a time work on a large one."""
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels; shrink it or cut it into tiles")
    if max(width, height) > MAX_SIDE:
        raise ValueError(f"a side has more than {MAX_SIDE:,} pixels; shrink it")
    return _large_picture_lock if width * height > _LARGE_PIXELS else nullcontext()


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
