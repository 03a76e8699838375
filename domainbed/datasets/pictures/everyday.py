"""JPEG, PNG and the other formats that Pillow reads."""

import io

import numpy as np
from PIL import ExifTags, Image

from domainbed.datasets.pictures.picture import Picture, from_samples
from domainbed.datasets.pictures.room import Room

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_BIT_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # positions in the file
_PNG_METADATA = (b"iCCP", b"zTXt", b"iTXt")
_LARGE_METADATA_BYTES = 1000  # deflate shrinks at most 1032 times, and Pillow refuses 1 MiB
_ORIENTATION_MARKS = (b"tiff:Orientation", b"Raw profile type exif")


def read_everyday_format(content: bytes, room: Room) -> Picture:
    is_png = content.startswith(_PNG_SIGNATURE)
    if is_png:
        content = _without_large_metadata(content)
    image = Image.open(io.BytesIO(content))
    if image.format == "EPS":  # decoding it would run another program
        raise ValueError("PostScript is not read; save it as PNG or TIFF")
    room.reserve(*image.size)
    image.load()
    orientation = _orientation(image)
    if is_png and content[_PNG_BIT_DEPTH] == 16 and content[_PNG_COLOUR_TYPE] != 0:
        import imagecodecs  # Pillow keeps only the high byte of 16-bit colour

        samples = imagecodecs.png_decode(content)
        return from_samples(samples, orientation, has_alpha=samples.shape[2] in (2, 4))
    if image.mode.startswith(("I", "F")):
        return from_samples(np.asarray(image), orientation)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    samples = np.asarray(image if image.mode == mode else image.convert(mode))
    return from_samples(samples, orientation, has_alpha=mode == "RGBA")


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):  # viewers ignore damaged EXIF too
        return 1


def _without_large_metadata(png: bytes) -> bytes:
    """Scanners embed colour profiles that are larger than Pillow admits. They are not used."""
    chunks, start = [_PNG_SIGNATURE], len(_PNG_SIGNATURE)
    while start < len(png):
        length, kind = int.from_bytes(png[start : start + 4]), png[start + 4 : start + 8]
        chunk = png[start : start + length + 12]
        is_large = kind in _PNG_METADATA and length > _LARGE_METADATA_BYTES
        if not is_large or any(mark in chunk for mark in _ORIENTATION_MARKS):
            chunks.append(chunk)
        start += len(chunk)
    return b"".join(chunks)
