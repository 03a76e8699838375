"""Features or views on disk. A row is computed when first needed, and then serves every run."""

import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from domainbed.core.files import cache_folder, require_space, short_digest, taking_turns
from domainbed.core.progress import progress_bar
from domainbed.engine.forecast import duration_text

CACHE_FORMAT = 1
_SECONDS_BETWEEN_SAVES = 5
_SECONDS_WORTH_ANNOUNCING = 30

Compute = Callable[[np.ndarray], np.ndarray]


class RowCache:
    """An array with a row for each image, beside one byte for each that says if it is done."""

    def __init__(self, kind: str, key: object, shape: tuple[int, ...], dtype: type) -> None:
        """`kind` names a folder of the cache. `key` holds all that decides the rows."""
        self.folder = cache_folder() / kind / short_digest(repr((CACHE_FORMAT, key)).encode())
        self._rows, self._done = self.folder / "rows", self.folder / "done"
        self._kind, self._shape, self._dtype = kind, shape, np.dtype(dtype)
        self._row_bytes = self._dtype.itemsize * math.prod(shape[1:])

    def fill(
        self, items: np.ndarray, batch_size: int, compute: Compute, title: str, regroup: bool
    ) -> None:
        """Compute the missing `items`. Without `regroup`, their batches are always the same."""
        with taking_turns(self.folder, title):
            done = self._open()
            wanted = items[done[items] == 0] if regroup else items
            batches = [wanted[k : k + batch_size] for k in range(0, len(wanted), batch_size)]
            if batches := [batch for batch in batches if not done[batch].all()]:
                self._compute(batches, done, compute, title)

    def rows(self) -> np.ndarray:
        """Those that were never filled hold zeros."""
        return np.memmap(self._rows, self._dtype, "r", shape=self._shape)

    def missing(self, items: np.ndarray) -> np.ndarray:
        """Those that have yet to be computed. It writes nothing."""
        if _size(self._done) != self._shape[0]:
            return items
        return items[np.fromfile(self._done, np.uint8)[items] == 0]

    def _open(self) -> np.ndarray:
        count = self._shape[0]
        sizes = {self._rows: count * self._row_bytes, self._done: count}
        if any(_size(path) != size for path, size in sizes.items()):  # new, or damaged
            require_space(self.folder, sizes[self._rows], f"the cache of {self._kind}")
            self._done.write_bytes(b"")
            with self._rows.open("wb") as rows:
                rows.truncate(sizes[self._rows])
            self._done.write_bytes(bytes(count))
        return np.fromfile(self._done, np.uint8)

    def _compute(
        self, batches: Sequence[np.ndarray], done: np.ndarray, compute: Compute, title: str
    ) -> None:
        total, has_announced = sum(map(len, batches)), False
        saved = time.perf_counter()
        with self._rows.open("r+b") as rows, progress_bar(title.capitalize(), total=total) as bar:
            for number, batch in enumerate(batches, start=1):
                started = time.perf_counter()
                for item, row in zip(batch, compute(batch).astype(self._dtype), strict=True):
                    rows.seek(int(item) * self._row_bytes)
                    rows.write(row.tobytes())
                done[batch] = 1
                bar.update(len(batch))
                now = time.perf_counter()
                if number > 1 and not has_announced:  # the first one loads the network
                    has_announced = True
                    if (
                        left := (now - started) * (len(batches) - number)
                    ) > _SECONDS_WORTH_ANNOUNCING:
                        bar.write(f"Expected time for {title}: about {duration_text(left)}")
                if number == len(batches) or now - saved > _SECONDS_BETWEEN_SAVES:
                    rows.flush()
                    os.fsync(rows.fileno())  # no row counts as done before it is on the disk
                    with self._done.open("r+b") as flags:
                        flags.write(done.tobytes())
                    saved = now


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None
