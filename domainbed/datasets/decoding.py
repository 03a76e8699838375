"""From image files to square RGB pixels."""

import hashlib
import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from domainbed.core.errors import UserError
from domainbed.core.progress import progress_bar
from domainbed.core.text import first_few
from domainbed.datasets.base import Domain, image_id
from domainbed.datasets.pictures import read_picture
from domainbed.datasets.pictures.picture import Picture
from domainbed.datasets.pictures.room import Room
from domainbed.datasets.pixel_range import FULL_16_BITS, Range, extremes, range_for, to_bytes

MAX_FILE_BYTES = 1_000_000_000
# A hash of the file, a hash of its picture, and a deep picture's extremes (NaN for 8 bits).
FACTS = np.dtype([("id", "<i8"), ("content", "<i8"), ("low", "<f8"), ("high", "<f8")])

_PIXELS_PER_CHUNK = 512 * 224**2
_MAX_THREADS = 16
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


class Reading(NamedTuple):
    """All that decides a file's pixels."""

    size: int
    pixel_range: Range | None = FULL_16_BITS  # None gives each deep picture its own
    completes_jpegs: bool = False  # as DomainBed does; its benchmarks have truncated ones


class Decoded(NamedTuple):
    pixels: np.ndarray  # uint8 [size, size, 3], after [item] for several
    facts: np.ndarray

    def as_domain(self, labels: np.ndarray) -> Domain:
        ids, contents = self.facts["id"].copy(), self.facts["content"].copy()
        return Domain(self.pixels, labels, ids, input_range="imagenet", contents=contents)


def decode_image(content: bytes, reading: Reading, name: str = "") -> Decoded:
    """The picture as a viewer shows it, squeezed to a square."""
    completes = reading.completes_jpegs and content.startswith(_JPEG_START)
    with Room() as room:
        picture = read_picture(content + _JPEG_END if completes else content, name, room)
        low, high = extremes(picture.values) if picture.is_deep else (math.nan, math.nan)
        shown = picture.values
        if picture.is_deep:
            shown = to_bytes(shown, reading.pixel_range or range_for([low], [high]))
        image = _on_white(Picture(shown, picture.alpha))
        content_id = _content_id(picture.values if picture.is_deep else np.asarray(image))
        square = image.resize((reading.size, reading.size), Image.Resampling.BILINEAR)
    return Decoded(np.asarray(square), np.array((image_id(content), content_id, low, high), FACTS))


def _on_white(picture: Picture) -> Image.Image:
    values = picture.values
    image = Image.fromarray(np.broadcast_to(values, (*values.shape[:2], 3)))
    if picture.alpha is None:
        return image
    image.putalpha(Image.fromarray(picture.alpha))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _content_id(values: np.ndarray) -> int:
    """Equal for one picture in any lossless format, number type or count of equal channels."""
    digest = hashlib.sha256(repr(values.shape[:2]).encode())
    if values.dtype == np.uint8:
        digest.update(values.data)
    else:
        for channel in np.broadcast_to(values, (*values.shape[:2], 3)).transpose(2, 0, 1):
            digest.update(np.ascontiguousarray(channel, np.float32).data)
    return int.from_bytes(digest.digest()[:8], signed=True)


def decode_files(files: Sequence[str], reading: Reading, title: str) -> Iterator[Decoded]:
    """In chunks, so that memory stays bounded. Bad files are listed together."""
    faults: list[str] = []
    for results in try_decoding(files, reading, title):
        faults += [result for result in results if isinstance(result, str)]
        if not faults:
            yield Decoded(*map(np.stack, zip(*results, strict=True)))
    if faults:
        raise UserError(
            f"cannot read {len(faults)} image(s): {first_few(faults)}. Convert or remove them"
        )


def try_decoding(
    files: Sequence[str], reading: Reading, title: str
) -> Iterator[list[Decoded | str]]:
    """Chunk by chunk, each file's pixels or what is wrong with it."""
    chunk = min(_PIXELS_PER_CHUNK // reading.size**2, 2048)
    with (
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool,
        progress_bar(title, total=len(files)) as progress,
    ):
        for start in range(0, len(files), chunk):
            results = list(pool.map(partial(_decode, reading), files[start : start + chunk]))
            yield results
            progress.update(len(results))


def _decode(reading: Reading, file: str) -> Decoded | str:
    try:
        if os.path.getsize(file) > MAX_FILE_BYTES:
            return f"{file} (it is larger than {MAX_FILE_BYTES // 10**9} GB)"
        if not os.path.isfile(file):
            return f"{file} (not a file)"
        return decode_image(Path(file).read_bytes(), reading, file)
    except UnidentifiedImageError:
        return f"{file} (not an image in a format that is read)"
    except Exception as error:  # decoders meet a damaged file with errors of every type
        return f"{file} ({getattr(error, 'strerror', None) or error})"
