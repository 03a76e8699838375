"""Limits on a picture's size, and on the memory that all decoding threads take together."""

import threading
from typing import ClassVar, Self

MAX_PIXELS = 80_000_000
MAX_SIDE = 100_000
_PIXELS_AT_ONCE = 100_000_000


class Room:
    """One picture's share of memory, from when its header is read to the end of the block."""

    _changed: ClassVar = threading.Condition()
    _pixels_in_use: ClassVar = 0

    def __enter__(self) -> Self:
        self._pixels = 0
        return self

    def reserve(self, width: int, height: int) -> None:
        if (pixels := width * height) > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels; shrink it or cut it up")
        if max(width, height) > MAX_SIDE:
            raise ValueError(f"a side has more than {MAX_SIDE:,} pixels; shrink it")
        with Room._changed:
            Room._changed.wait_for(lambda: Room._pixels_in_use + pixels <= _PIXELS_AT_ONCE)
            Room._pixels_in_use += pixels
            self._pixels = pixels

    def __exit__(self, *error: object) -> None:
        with Room._changed:
            Room._pixels_in_use -= self._pixels
            Room._changed.notify_all()
