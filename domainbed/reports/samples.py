"""A picture of what a translator does: real images on top, and a row for each style below."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from domainbed.core.files import replacing

if TYPE_CHECKING:
    from torch import Tensor

_SMALLEST_SIDE = 64


def save_sample_grid(pixels: "Tensor", translations: "Tensor", path: Path) -> None:
    """`translations` is [style, image, channel, height, width], in [0, 1]."""
    cells = np.concatenate([pixels[None].cpu().numpy(), translations.cpu().numpy()])
    channels, height = cells.shape[2:4]
    if channels == 1:
        cells = cells.repeat(3, axis=2)
    cells = np.pad(cells, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 0)])[:, :, :3]
    cells = np.pad(cells, [(0, 0), (0, 0), (0, 0), (0, 1), (0, 1)], constant_values=1)
    rows, columns, _, cell_height, cell_width = cells.shape
    grid = cells.transpose(0, 3, 1, 4, 2).reshape(rows * cell_height, columns * cell_width, 3)
    zoom = max(_SMALLEST_SIDE // height, 1)
    grid = (grid * 255).round().astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)
    with replacing(path) as scratch:
        Image.fromarray(grid).save(scratch, compress_level=1)  # several times faster
