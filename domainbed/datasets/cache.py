"""Decode each image once, into a file that every later job maps into memory."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from domainbed.core.files import (
    cache_folder,
    listing_digest,
    naming_in_errors,
    require_space,
    short_digest,
    taking_turns,
)
from domainbed.datasets.base import image_id
from domainbed.datasets.decoding import FACTS, Decoded, Reading, decode_files
from domainbed.datasets.pixel_range import FULL_16_BITS, deep_pictures

CACHE_FORMAT = 2


def cached_images(domain: Path, files: Sequence[str], reading: Reading) -> Decoded:
    """The pixels are memory-mapped. Any change to the files' content makes a new cache."""
    key = short_digest(os.fsencode(f"{domain.resolve()} {reading.size}"))
    folder = cache_folder() / "images" / key
    variant = f"v{CACHE_FORMAT}-{short_digest(_describe(reading).encode())}"
    pixels_path = folder / f"{variant}-{listing_digest(files, domain.parent)}.pixels"
    facts_path = pixels_path.with_suffix(".facts")

    with taking_turns(folder, f"decoding {domain}"), naming_in_errors(pixels_path):
        others = {*folder.glob("v1-*.pixels"), *folder.glob(f"{variant}-*.pixels")}
        for other in sorted(others - {pixels_path}):
            if not pixels_path.exists() and _holds(other, files):
                other.with_suffix(".facts").replace(facts_path)
                other.replace(pixels_path)
            else:
                _delete_if_unused(other)
        _decode_the_rest(pixels_path, files, reading, domain.name)
        with pixels_path.open("rb") as file:
            with suppress(OSError):  # where there are no such locks, nothing is deleted either
                fcntl.flock(file, fcntl.LOCK_SH)  # the mapping keeps it for as long as it lives
            shape = (len(files), reading.size, reading.size, 3)
            pixels = np.memmap(file, np.uint8, "r", shape=shape)
        return Decoded(pixels, np.fromfile(facts_path, FACTS))


def cached_in_range(domain: Path, files: Sequence[str], reading: Reading) -> Decoded:
    """A domain of 8-bit pictures has one cache, whatever the range."""
    usual = cached_images(domain, files, reading._replace(pixel_range=FULL_16_BITS))
    return cached_images(domain, files, reading) if len(deep_pictures(usual.facts)) else usual


def _describe(reading: Reading) -> str:
    ends = list(map(float, reading.pixel_range or ()))
    return f"{ends} {reading.completes_jpegs}"


def _holds(pixels_path: Path, files: Sequence[str]) -> bool:
    """True if only the files' dates have changed, as after a `chmod`."""
    facts_path = pixels_path.with_suffix(".facts")
    if not facts_path.exists() or facts_path.stat().st_size != len(files) * FACTS.itemsize:
        return False
    ids = np.fromfile(facts_path, FACTS)["id"].tolist()
    return all(image_id(Path(file).read_bytes()) == k for file, k in zip(files, ids, strict=True))


def _delete_if_unused(pixels_path: Path) -> None:
    with suppress(OSError):
        with pixels_path.open("rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in pixels_path.parent.glob(f"{pixels_path.stem}.*"):
            path.unlink()


def _decode_the_rest(pixels_path: Path, files: Sequence[str], reading: Reading, name: str) -> None:
    """Both files only grow, so their lengths tell how far an earlier try got."""
    image_bytes = 3 * reading.size**2
    with pixels_path.open("ab") as pixels, pixels_path.with_suffix(".facts").open("ab") as facts:
        done = min(pixels.tell() // image_bytes, facts.tell() // FACTS.itemsize)
        if done == len(files):
            return
        require_space(pixels_path.parent, (len(files) - done) * image_bytes, f"decoding {name}")
        pixels.truncate(done * image_bytes)
        facts.truncate(done * FACTS.itemsize)
        for chunk in decode_files(files[done:], reading, f"Decoding {name}"):
            pixels.write(chunk.pixels.data)
            facts.write(chunk.facts.tobytes())
        pixels.flush()
        os.fsync(pixels.fileno())
