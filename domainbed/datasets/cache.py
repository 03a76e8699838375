"""Decode each image once, into a file that every later job maps into memory."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from domainbed.core.errors import UserError
from domainbed.core.files import (
    cache_folder,
    listing_digest,
    require_space,
    short_digest,
    taking_turns,
)
from domainbed.core.progress import progress_bar
from domainbed.datasets.base import image_id
from domainbed.datasets.decoding import decode_image

CACHE_FORMAT = 1
_PIXELS_PER_CHUNK = 512 * 224**2
_MAX_THREADS = 16

Decoded = tuple[int, np.ndarray]


def decode_once(domain: Path, files: Sequence[str], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The memory-mapped images, and their ids. Any change to the files makes a new cache."""
    folder = cache_folder() / "images" / short_digest(os.fsencode(f"{domain.resolve()} {size}"))
    stem = f"v{CACHE_FORMAT}-{listing_digest(files, domain.parent)}"
    pixels_path, ids_path = folder / f"{stem}.pixels", folder / f"{stem}.ids"
    shape = (len(files), size, size, 3)

    with taking_turns(folder, f"decoding {domain}"):
        for other in folder.glob(f"v{CACHE_FORMAT}-*"):
            if other.stem != stem:
                other.unlink()
        # Both files only grow, so their lengths tell how far an earlier try got.
        with pixels_path.open("ab") as pixels_file, ids_path.open("ab") as ids_file:
            done = min(pixels_file.tell() // (3 * size**2), ids_file.tell() // 8)
            if done < len(files):
                require_space(folder, (len(files) - done) * 3 * size**2, f"decoding {domain.name}")
                pixels_file.truncate(done * 3 * size**2)
                ids_file.truncate(done * 8)
                for ids, images in decode_files(files[done:], size, f"Decoding {domain.name}"):
                    pixels_file.write(images.data)
                    ids_file.write(np.array(ids, np.int64).data)
                pixels_file.flush()
                os.fsync(pixels_file.fileno())
        return np.memmap(pixels_path, np.uint8, "r", shape=shape), np.fromfile(ids_path, np.int64)


def decode_files(
    files: Sequence[str], size: int, title: str
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Ids and images, in chunks so that memory stays bounded. Bad files are listed together."""
    faults: list[str] = []
    for results in try_decoding(files, size, title):
        faults += [result for result in results if isinstance(result, str)]
        if not faults:
            ids, images = zip(*results, strict=True)
            yield list(ids), np.stack(images)
    if faults:
        others = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise UserError(f"cannot read {len(faults)} image(s): {'; '.join(faults[:5])}{others}")


def try_decoding(files: Sequence[str], size: int, title: str) -> Iterator[list[Decoded | str]]:
    """Chunk by chunk, each file's id and pixels, or what is wrong with it."""
    chunk = min(_PIXELS_PER_CHUNK // size**2, 2048)
    with (
        ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool,
        progress_bar(title, total=len(files)) as progress,
    ):
        for start in range(0, len(files), chunk):
            results = list(pool.map(partial(_decode, size=size), files[start : start + chunk]))
            yield results
            progress.update(len(results))


def _decode(file: str, size: int) -> Decoded | str:
    try:
        content = Path(file).read_bytes()
        return image_id(content), decode_image(content, size)
    except UnidentifiedImageError:
        return f"{file} (not an image)"
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        return f"{file} ({getattr(error, 'strerror', None) or error})"
