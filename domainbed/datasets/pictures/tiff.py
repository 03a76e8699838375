"""TIFF files that hold one picture, of up to three channels."""

import io
import math

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from domainbed.datasets.pictures.picture import Picture, from_samples
from domainbed.datasets.pictures.room import Room

_CHANNEL_AXES = "SCQ"  # samples, channels, and the unnamed axis of a saved array
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read_tiff(content: bytes, room: Room) -> Picture:
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        series = _only_picture(file)
        page = series.keyframe
        room.reserve(page.imagewidth, page.imagelength)
        axes = series.get_axes(squeeze=True)
        samples = series.asarray(maxworkers=1).reshape(series.get_shape(squeeze=True))
        samples = np.moveaxis(samples, (axes.index("Y"), axes.index("X")), (0, 1))
        samples = np.atleast_3d(samples)
        has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHAS
        colours = _colours(samples[..., :-1] if has_alpha else samples, page)
        if has_alpha:
            colours = _with_alpha(colours, samples[..., -1:], page)
        return from_samples(colours, page.tags.valueof("Orientation"), has_alpha)


def _only_picture(file: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    """Smaller pictures after the first are its thumbnails."""
    series, *others = file.series
    sizes = dict(zip(series.get_axes(squeeze=True), series.get_shape(squeeze=True), strict=True))
    area = sizes.pop("Y") * sizes.pop("X")
    is_stack = len(sizes) > 1 or any(axis not in _CHANNEL_AXES for axis in sizes)
    if is_stack or any(o.keyframe.imagewidth * o.keyframe.imagelength >= area for o in others):
        raise ValueError("its pages are several pictures; save each as a file of its own")
    page, channels = series.keyframe, math.prod(sizes.values())
    if channels > 5 or (channels > 3 and page.photometric == PHOTOMETRIC.MINISBLACK):
        raise ValueError(f"it has {channels} channels; save at most three of them")
    return series


def _colours(samples: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE and samples.shape[2] == 1:
        assert page.colormap is not None
        colours = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        return colours.astype(np.uint8)[samples[..., 0].astype(np.uint16)]
    white = 2**page.bitspersample - 1
    if page.bitspersample < 8:
        samples, white = (samples * np.float32(255 / white)).round().astype(np.uint8), 255
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.RGB | PHOTOMETRIC.PALETTE:
            return samples[..., :3]
        case PHOTOMETRIC.MINISWHITE:
            return white - samples if samples.dtype.kind == "u" else -samples.astype(np.float32)
        case PHOTOMETRIC.YCBCR if page.compression in (6, 7):  # the JPEG decoder gives RGB
            return samples
        case PHOTOMETRIC.YCBCR if samples.dtype == np.uint8:
            return _as_rgb(samples, "YCbCr")
        case PHOTOMETRIC.SEPARATED if samples.dtype.kind == "u":
            return _as_rgb((samples >> 8 * (samples.itemsize - 1)).astype(np.uint8), "CMYK")
    raise ValueError("its colour space is not read; save it as RGB or grey")


def _as_rgb(samples: np.ndarray, mode: str) -> np.ndarray:
    return np.asarray(Image.frombytes(mode, samples.shape[1::-1], samples.tobytes()).convert("RGB"))


def _with_alpha(colours: np.ndarray, alpha: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:  # the colours were multiplied by it
        opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
        scale = np.float32(opaque) / np.where(alpha > 0, alpha, opaque)
        colours = (colours * scale).clip(max=opaque).astype(colours.dtype)
    return np.concatenate([colours, alpha], axis=2)
