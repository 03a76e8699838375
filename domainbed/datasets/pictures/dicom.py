"""DICOM files that hold one picture, such as an X-ray."""

import io

import imagecodecs
import numpy as np
import pydicom
from pydicom import encaps, pixels, uid

from domainbed.datasets.pictures.picture import Picture, from_samples
from domainbed.datasets.pictures.room import Room

# Common in hospitals' archives, and pydicom has no decoder of its own for them.
_DECODERS = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}


def read_dicom(content: bytes, room: Room) -> Picture:
    header = pydicom.dcmread(io.BytesIO(content))
    if "Rows" not in header:
        raise ValueError("this DICOM file holds no picture; move it out of the class folders")
    if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
        raise ValueError(f"it has {frames} frames; save each as a file of its own")
    room.reserve(header.Columns, header.Rows)
    stored = _stored_values(header)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return from_samples(pixels.apply_color_lut(stored, header)[..., :3])
    return from_samples(stored if stored.ndim == 3 else _grey_values(stored, header))


def _stored_values(header: pydicom.Dataset) -> np.ndarray:
    decode = _DECODERS.get(header.file_meta.TransferSyntaxUID)
    if decode is None:
        return header.pixel_array
    stored = decode(next(encaps.generate_frames(header.PixelData, number_of_frames=1)))
    if header.PixelRepresentation == 1:  # two's complement, in BitsStored bits
        half = 2 ** (header.BitsStored - 1)
        return (stored.astype(np.int32) + half) % (2 * half) - half
    return stored


def _grey_values(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Through the file's own window, if any. CT keeps its units, which mean the same anywhere."""
    is_inverted = header.PhotometricInterpretation == "MONOCHROME1"
    has_window = header.get("WindowWidth") or header.get("VOILUTSequence")
    if has_window and header.get("Modality") != "CT":
        black, white = pixels.apply_voi_lut(np.array([-(2**30), 2**30]), header).astype(float)
        shown = pixels.apply_voi_lut(pixels.apply_modality_lut(stored, header), header)
        shown = (shown - black) / (white - black)
        return (255 * (1 - shown if is_inverted else shown)).clip(0, 255).round().astype(np.uint8)
    if is_inverted:
        stored = -1 - stored if header.PixelRepresentation else 2**header.BitsStored - 1 - stored
    is_rescaled = (header.get("RescaleSlope", 1), header.get("RescaleIntercept", 0)) != (1, 0)
    if is_rescaled or "ModalityLUTSequence" in header:
        return pixels.apply_modality_lut(stored, header).astype(np.float32)
    return stored
