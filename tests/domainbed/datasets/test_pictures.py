import io
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from domainbed.core.errors import UserError
from domainbed.datasets import ImageFolder
from domainbed.datasets.decoding import Reading, decode_image
from domainbed.datasets.pixel_range import range_for

RGB = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
GREY = RGB[..., 0].copy()
TWELVE_BITS, GREY_12 = RGB.astype(np.uint16) * 16, GREY.astype(np.uint16) * 16
OPAQUE = np.dstack([RGB, np.full((8, 8), 255, np.uint8)])


def read(content, pixel_range=None):
    return decode_image(content, Reading(8, pixel_range))


def saved(image, kind="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def tiff(*pages, **options):
    with tifffile.TiffWriter(content := io.BytesIO(), imagej=options.pop("imagej", False)) as file:
        for page in pages:
            file.write(page, **options)
    return content.getvalue()


def dicom(values, shading="MONOCHROME2", bits=12, lossless_jpeg=False, **fields):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    header.set_pixel_data(values, shading, bits)
    header.update(fields)
    if lossless_jpeg:
        frame = imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=bits)
        header.PixelData = pydicom.encaps.encapsulate([frame])
        header.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    header.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


def with_long_comment():
    (info := PngImagePlugin.PngInfo()).add_text("history", "x" * 2_000_000, zip=True)
    return saved(RGB, pnginfo=info)


WINDOW = {"WindowCenter": 1128, "WindowWidth": 256}
IN_COLOUR = {
    "bmp": lambda: saved(RGB, "BMP"),
    "opaque png": lambda: saved(OPAQUE),
    "png with a large profile": lambda: saved(RGB, icc_profile=bytes(1_500_000)),
    "png with a long comment": with_long_comment,
    "png of 12 bits": lambda: imagecodecs.png_encode(TWELVE_BITS),
    "png widened to 16 bits": lambda: imagecodecs.png_encode(RGB.astype(np.uint16) * 257),
    "damaged exif": lambda: saved(RGB, exif=b"Exif\0\0rubbish"),
    "lzw tiff": lambda: saved(RGB, "TIFF", compression="tiff_lzw"),
    "cmyk tiff": lambda: saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"),
    "opaque tiff": lambda: saved(OPAQUE, "TIFF"),
    "tiled tiff": lambda: tiff(RGB, tile=(16, 16), compression="zstd"),
    "tiff with a thumbnail": lambda: tiff(RGB, RGB[::2, ::2]),
    "turned tiff": lambda: tiff(np.rot90(RGB), extratags=[(274, "H", 1, 6)]),
    "planar tiff of 12 bits": lambda: tiff(
        TWELVE_BITS.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "a page for each channel": lambda: tiff(
        RGB.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}
    ),
    "floating-point tiff": lambda: tiff(RGB / np.float32(255), photometric="rgb"),
    "dicom": lambda: dicom(RGB, "RGB", 8),
}
IN_GREY = {
    "png": lambda: saved(GREY),
    "gif": lambda: saved(GREY, "GIF"),
    "png of 12 bits": lambda: saved(GREY_12),
    "8 bits in 16": lambda: tiff(GREY.astype(np.uint16)),
    "big-endian tiff": lambda: tiff(GREY_12.astype(">u2")),
    "signed tiff": lambda: tiff(GREY_12.astype(np.int16)),
    "white is zero": lambda: tiff(65535 - GREY_12 * 16, photometric="miniswhite"),
    "dicom": lambda: dicom(GREY_12),
    "inverted dicom": lambda: dicom(4095 - GREY_12, "MONOCHROME1"),
    "compressed dicom": lambda: dicom(GREY_12, lossless_jpeg=True),
    "rescaled dicom": lambda: dicom(GREY_12 // 2 + 5, RescaleSlope=2, RescaleIntercept=-10),
    "windowed dicom": lambda: dicom(GREY + np.uint16(1000), **WINDOW),
    "windowed and inverted": lambda: dicom(np.uint16(1255) - GREY, "MONOCHROME1", **WINDOW),
}


@pytest.mark.parametrize("save", IN_COLOUR.values(), ids=list(IN_COLOUR))
def test_a_colour_picture_reads_the_same_in_every_form(save):
    assert np.array_equal(read(save()).pixels, RGB)


@pytest.mark.parametrize("save", IN_GREY.values(), ids=list(IN_GREY))
def test_a_grey_picture_reads_the_same_in_every_form(save):
    assert np.array_equal(read(save()).pixels, np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {"compression": "group4"}),
        ("RGB", {"compression": "jpeg"}),
        ("LA", {}),
        ("P", {}),
        ("RGBA", {}),
    ],
)
def test_other_tiffs_look_as_in_pillow(mode, options):
    values = np.dstack([RGB, GREY.T]) if "A" in mode else RGB
    content = saved(Image.fromarray(values).convert(mode), "TIFF", **options)
    expected = read(saved(Image.open(io.BytesIO(content)))).pixels
    assert np.array_equal(read(content).pixels, expected)


def test_transparency_is_laid_over_white():
    assert (read(saved(Image.new("RGBA", (5, 9)))).pixels == 255).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(orientation):
    (exif := Image.Exif())[0x0112] = orientation
    content = saved(RGB, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert np.array_equal(read(content).pixels, expected)


def test_a_tag_of_the_wrong_type_does_not_stop_the_turn():
    tags = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 283, 2, 4, b"300")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    assert np.array_equal(read(saved(np.rot90(RGB), exif=exif)).pixels, RGB)


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda: tiff(GREY, GREY, metadata=None), "several pictures"),
        (lambda: tiff(np.stack([GREY] * 3), imagej=True, metadata={"axes": "ZYX"}), "several"),
        (lambda: tiff(np.stack([GREY] * 4), imagej=True, metadata={"axes": "CYX"}), "4 channels"),
        (lambda: dicom(np.stack([GREY_12] * 2)), "2 frames"),
        (lambda: saved(Image.new("1", (1, 100_001))), "a side has more than 100,000"),
    ],
)
def test_what_is_not_one_picture_is_refused(save, cause):
    with pytest.raises(ValueError, match=cause):
        read(save())


def test_lossless_copies_have_one_content_id_whatever_the_range():
    def ids(*contents):
        ranges = [None, (0, 100), (0, 65536)]
        return {int(read(c, r).facts["content"]) for c, r in zip(contents, ranges, strict=True)}

    assert len(ids(saved(GREY), tiff(np.dstack([GREY] * 3)), dicom(GREY, bits=8))) == 1
    assert len(ids(saved(GREY_12), tiff(GREY_12.astype(np.float32)), dicom(GREY_12))) == 1
    assert len(ids(saved(GREY_12), saved(GREY_12 + 1), saved(GREY_12.reshape(4, 16)))) == 3


@pytest.mark.parametrize(
    ("extremes", "expected"),
    [
        ((3, 4000), (0, 4096)),
        ((0, 0.9), (0, 1)),
        ((-900, 80), (-900, 80)),
        ((29e3, 3e4), (29e3, 3e4)),
    ],
)
def test_the_range_fits_the_values(extremes, expected):
    assert range_for(*zip(extremes)) == expected


def test_the_range_comes_from_the_training_domains_alone(tmp_path):
    for domain, values in {"a": GREY_12, "b": GREY_12 * 2, "c": GREY_12}.items():
        for name in "xy":
            (tmp_path / "data" / domain / name).mkdir(parents=True)
            tifffile.imwrite(
                tmp_path / "data" / domain / name / "0.tif", values.repeat(2, 0).repeat(2, 1)
            )

    def brightest(test_env, **hparams):
        dataset = ImageFolder(tmp_path / "data", [test_env], {"image_size": 16} | hparams)
        return dataset.pixel_range, [domain.images.max() for domain in dataset.datasets]

    top = GREY.max()
    assert brightest(1) == ((0, 4096), [top, 255, top])
    assert brightest(0) == ((0, 8192), [top // 2, top, top // 2])
    former = ImageFolder.HPARAMS["pixel_range"].former
    assert brightest(1, pixel_range=former)[1] == [top // 16, top // 8, top // 16]

    for path in tmp_path.glob("data/c/*/*"):
        tifffile.imwrite(path, tifffile.imread(path) // 16)
    with pytest.raises(UserError, match=r"c has values of about .* range of 0 to 8192.*each_image"):
        brightest(2)
    assert brightest(2, pixel_range="each_image") == (None, [top, top, top])
