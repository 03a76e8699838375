"""Plain 2-D pictures as scans and masks. They have no geometry, so a pixel counts as 1 mm."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageOps

from domainbed.datasets.scans.geometry import channels, require_size

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg")
SUFFIXES = (".png", ".bmp", *TIFF_SUFFIXES, *JPEG_SUFFIXES)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_picture(path: Path) -> sitk.Image:
    """With its own values, and without transparency."""
    return _as_image(_pixels(path, as_shown=True))


def read_picture_mask(path: Path) -> sitk.Image:
    """The values of a grey picture, or the indices of one with a palette."""
    if path.suffix.lower() in JPEG_SUFFIXES:
        raise ValueError("JPEG changes a mask's ids; save it as PNG")
    pixels = _pixels(path, as_shown=False)
    if pixels.ndim == 3:
        if (pixels != pixels[..., :1]).any():
            raise ValueError("it holds colours, and not ids; save it in grey, or with a palette")
        pixels = pixels[..., 0]
    return _as_image(pixels)


def is_stored_in_colour(path: Path) -> bool:
    try:
        with Image.open(path) as picture:
            return picture.mode in ("RGB", "RGBA", "P", "CMYK")
    except (OSError, ValueError, Image.DecompressionBombError):  # reading it will say more
        return False


def with_channels(image: sitk.Image, count: int) -> sitk.Image:
    """A grey picture is the same whether it is stored in one channel or in three."""
    if image.GetDimension() != 2:
        return image
    own = channels(image)
    if (len(own), count) == (1, 3):
        return sitk.Compose(own * 3)
    if (len(own), count) == (3, 1) and not np.ptp(sitk.GetArrayViewFromImage(image), axis=-1).any():
        return own[0]
    return image


def write_picture(image: sitk.Image, path: Path) -> None:
    pixels = sitk.GetArrayViewFromImage(image)
    if path.suffix.lower() in TIFF_SUFFIXES:
        tifffile.imwrite(path, pixels, compression="zlib")
    else:
        Image.fromarray(pixels).save(path)


def _as_image(pixels: np.ndarray) -> sitk.Image:
    kind = np.promote_types(pixels.dtype, np.float32 if pixels.dtype.kind == "f" else np.uint8)
    return sitk.GetImageFromArray(pixels.astype(kind), isVector=pixels.ndim == 3)


def _pixels(path: Path, as_shown: bool) -> np.ndarray:
    """[y, x], or [y, x, channel]."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        return _tiff_pixels(path, as_shown)
    try:
        with Image.open(path) as stored:
            picture = ImageOps.exif_transpose(stored)
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise ValueError(error) from error
    if picture.mode == "LA":
        picture = picture.convert("L")
    elif len(picture.getbands()) > 1 or (picture.mode == "P" and as_shown):
        picture = picture.convert("RGBA").convert("RGB")
    pixels = np.asarray(picture)
    return pixels != 0 if picture.mode == "1" else pixels


def _tiff_pixels(path: Path, as_shown: bool) -> np.ndarray:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.series:
            raise ValueError("it holds no picture")
        series, page = tiff.series[0], tiff.pages.first
        others = series.axes.replace("Y", "").replace("X", "")
        if others not in ("", "S", "C") or len(tiff.series) > 1:
            raise ValueError("it is a stack of pages; save a volume as NIfTI or NRRD")
        require_size(series.shape)
        pixels = series.asarray()
        if others:
            pixels = np.moveaxis(pixels, series.axes.index(others), -1)
        if page.photometric == tifffile.PHOTOMETRIC.RGB:
            return pixels[..., :3]
        if as_shown and page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            return ~pixels if pixels.dtype.kind != "f" else -pixels
        if as_shown and page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            return (np.asarray(page.colormap).T[pixels] >> 8).astype(np.uint8)
        return pixels
