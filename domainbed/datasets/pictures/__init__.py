"""Which files are pictures, and reading each format as a viewer shows it."""

import os

from PIL import Image

from domainbed.datasets.pictures.everyday import read_everyday_format
from domainbed.datasets.pictures.picture import Picture
from domainbed.datasets.pictures.room import Room

_READ_SUFFIXES = (
    *(".avif", ".bmp", ".dcm", ".dicom", ".gif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".psd", ".tga", ".tif", ".tiff", ".webp"),
)
# Listed so that they are refused, and not skipped. Raw photos would open as their thumbnails.
_REFUSED_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".jxr", ".exr", ".hdr", ".svg", ".eps", ".emf", ".wmf", ".xcf"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"),
    *(".czi", ".lif", ".mrxs", ".nd2", ".oib", ".vsi", ".dm3", ".dm4", ".fits", ".mrc"),
    *(".hif", ".pef", ".srw", ".ims", ".zvi", ".pam", ".pfm", ".psb", ".dcm.gz", ".tif.gz"),
)
_FORMATS_WITH_A_SIGNATURE = (
    *("AVIF", "BMP", "DDS", "GIF", "ICO", "JPEG", "JPEG2000", "PCX", "PNG", "QOI", "SGI", "WEBP"),
)
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DICOM_SIGNATURE = slice(128, 132)


def is_picture(file: str) -> bool:
    """By its name or else by its start, since DICOM files often have no suffix."""
    name = os.path.basename(file).lower()
    if name.endswith(_READ_SUFFIXES + _REFUSED_SUFFIXES):
        return True
    if name == "dicomdir" or not os.path.isfile(file):
        return False
    with open(file, "rb") as opened:
        start = opened.read(_DICOM_SIGNATURE.stop)
        if _is_dicom(start) or start.startswith(_TIFF_SIGNATURES):
            return True
        try:
            Image.open(opened, formats=_FORMATS_WITH_A_SIGNATURE)
        except (OSError, ValueError):
            return False
        except Image.DecompressionBombError:
            pass  # decoding refuses it by name
    return True


def read_picture(content: bytes, name: str, room: Room) -> Picture:
    if name.lower().endswith(_REFUSED_SUFFIXES):
        raise ValueError("this format is not read; save it as PNG or TIFF")
    if _is_dicom(content):
        from domainbed.datasets.pictures.dicom import read_dicom

        return read_dicom(content, room)
    if content.startswith(_TIFF_SIGNATURES):
        from domainbed.datasets.pictures.tiff import read_tiff

        return read_tiff(content, room)
    return read_everyday_format(content, room)


def _is_dicom(content: bytes) -> bool:
    return content[_DICOM_SIGNATURE] == b"DICM"
