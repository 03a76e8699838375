"""Getting batches of decoded images onto the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from domainbed.datasets.splits import Split
from domainbed.engine.runtime import Runtime

_SHARE_OF_SPARE_MEMORY = 0.4  # the rest is for evaluation, a translator and fragmentation
_UPLOAD_CHUNK = 1024


class ImageStore:
    """Holds domains' images on the GPU if they fit, and otherwise reads them where they lie."""

    def __init__(
        self, domains: dict[int, np.ndarray], runtime: Runtime, batch_size: int | None = None
    ) -> None:
        self._domains, self._runtime = domains, runtime
        _, height, width, _ = next(iter(domains.values())).shape
        self.batch_size = batch_size or runtime.inference_batch_size(height * width)
        self._resident: Tensor | None = None
        size = sum(images.nbytes for images in domains.values())
        if runtime.on_gpu and size < _SHARE_OF_SPARE_MEMORY * runtime.spare_bytes():
            self.move_to_device()

    def move_to_device(self) -> None:
        *starts, total = np.cumsum([0, *map(len, self._domains.values())]).tolist()
        self._starts = dict(zip(self._domains, starts, strict=True))
        image = torch.tensor(next(iter(self._domains.values()))[0])
        self._resident = image.new_empty((total, *image.shape), device=self._runtime.device)
        for env, images in self._domains.items():
            for first in range(0, len(images), _UPLOAD_CHUNK):
                chunk = torch.tensor(images[first : first + _UPLOAD_CHUNK])
                self._resident.narrow(0, self._starts[env] + first, len(chunk)).copy_(chunk)

    def take(self, splits: Sequence[Split]) -> Tensor:
        """The images of these splits, joined, as they are stored."""
        if self._resident is None:
            parts = [self._domains[split.env][split.items] for split in splits]
            return self._runtime.upload(np.concatenate(parts))
        rows = np.concatenate([self._starts[split.env] + split.items for split in splits])
        return self._resident[self._runtime.upload(rows)]

    def batches(self, split: Split) -> list[Split]:
        """The split in order, in parts that suit inference."""
        size = self.batch_size
        starts = range(0, len(split), size)
        return [Split(split.env, split.items[start : start + size]) for start in starts]
