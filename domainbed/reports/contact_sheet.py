"""A few captioned samples of each domain, in one picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from domainbed.reports.curves import save_figure

TILE_SIDE = 96
TILES_PER_ROW = 10
_MAX_ROWS = 40
_CAPTION_LENGTH = 16


class SheetRow(NamedTuple):
    domain: str
    tiles: Sequence[tuple[str, np.ndarray]]  # captions, and square RGB pixels


def slice_tile(values: np.ndarray, mask: np.ndarray | None, spacing: Sequence[float]) -> np.ndarray:
    """In its true proportions, with the mask in red."""
    low, high = np.percentile(values, (1, 99))
    pixels = ((values - low) / (high - low or 1)).clip(0, 1)[..., None].repeat(3, axis=2)
    if mask is not None:
        pixels[mask > 0] = (pixels[mask > 0] + (1, 0, 0)) / 2
    extent = np.multiply(values.shape[::-1], spacing)
    width, height = np.ceil(extent / extent.max() * TILE_SIDE).astype(int)
    picture = Image.fromarray((255 * pixels).astype(np.uint8)).resize((width, height))
    return np.asarray(ImageOps.pad(picture, (TILE_SIDE, TILE_SIDE)))


def save_contact_sheet(rows: Sequence[SheetRow], path: Path) -> None:
    rows = rows[:_MAX_ROWS]
    figure = Figure(figsize=(1.1 * TILES_PER_ROW, 1.6 * len(rows)), layout="constrained")
    for row, panel in zip(rows, figure.subplots(len(rows), squeeze=False)[:, 0], strict=True):
        for column, (_, pixels) in enumerate(row.tiles):
            panel.imshow(pixels, extent=(column - 0.48, column + 0.48, 0, 0.96))
        captions = [caption[:_CAPTION_LENGTH] for caption, _ in row.tiles]
        panel.set_xticks(range(len(captions)), captions, fontsize="small", parse_math=False)
        panel.set(xlim=(-0.5, TILES_PER_ROW - 0.5), ylim=(0, 1), yticks=[], frame_on=False)
        panel.set_title(row.domain, loc="left", parse_math=False)
    save_figure(figure, path)
