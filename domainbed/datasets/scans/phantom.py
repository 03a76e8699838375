"""A synthetic pelvis, made of ellipsoids and tubes. It shows the path working, and no more."""

from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from domainbed.core.files import cache_folder, taking_turns
from domainbed.core.seeds import seed_hash
from domainbed.datasets.scans.files import write_scan

SPACING = (3.0, 3.0, 4.0)
CASES_PER_DOMAIN = 20
_SIZE = (48, 48, 24)
# Millimetres from the centre: x to the patient's left, y to the back, z to the head.
_Z, _Y, _X = np.meshgrid(
    *((np.arange(n) - (n - 1) / 2) * mm for n, mm in zip(_SIZE[::-1], SPACING[::-1], strict=True)),
    indexing="ij",
    sparse=True,
)


def write_phantom() -> Path:
    """Into the cache, once, so that it takes the same path as anyone's scans."""
    root = cache_folder() / "synthetic-pelvis-v1"
    with taking_turns(root, "making the phantom"):
        for domain, number in product(("CBCT", "CT"), range(CASES_PER_DOMAIN)):
            paths = [
                root / domain / k / f"synthetic{number:02d}.nii.gz" for k in ("images", "labels")
            ]
            if all(path.exists() for path in paths):
                continue
            random = np.random.default_rng(seed_hash(domain, number))
            for array, path in zip(make_case(random, domain == "CBCT"), paths, strict=True):
                image = sitk.GetImageFromArray(array)
                image.SetSpacing(SPACING)
                path.parent.mkdir(parents=True, exist_ok=True)
                write_scan(image, path)
    return root


def make_case(random: np.random.Generator, cone_beam: bool) -> tuple[np.ndarray, np.ndarray]:
    """Voxels in something like Hounsfield units, and a mask of bladder, rectum and prostate."""
    tissue, mask = _anatomy(random)
    image = _as_cone_beam(tissue, random) if cone_beam else tissue + random.normal(0, 8, mask.shape)
    return image.round().astype(np.int16), mask


def _waves(random: np.random.Generator, length_mm: float) -> np.ndarray:
    """A smooth field of deviation about 1."""
    waves = [
        np.cos((kx * _X + ky * _Y + kz * _Z) * 2 * np.pi / length_mm + random.uniform(0, 2 * np.pi))
        for kx, ky, kz in random.normal(0, 0.6, (8, 3))
    ]
    return np.sum(waves, axis=0) / 2


def _anatomy(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = (axis + random.uniform(-7, 7) + 1.5 * _waves(random, 90) for axis in (_X, _Y, _Z))

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        stretch = random.uniform(0.8, 1.2, 3)
        parts = zip((x, y, z), centre, radii * stretch, strict=True)
        return np.sum([((axis - middle) / radius) ** 2 for axis, middle, radius in parts], 0) < 1

    bend = random.uniform(0.002, 0.01) * z**2
    from_rectum = np.hypot(x - random.uniform(-0.2, 0.2) * z, y - 36 - bend)
    organs = (
        ellipsoid((0, -20, 18), (32, 27, 21)),
        from_rectum < random.uniform(12, 17),
        ellipsoid((0, 0, -18), (22, 18, 18)),
    )
    tissue, mask = -90 + 8 * _waves(random, 40), np.zeros(x.shape, np.uint8)
    for side in (-1, 1):
        tissue[ellipsoid((side * 46, 8, -10), (11, 34, 40))] = 50  # muscle
        tissue[ellipsoid((side * 68, -5, 0), (16, 24, 26))] = 260  # hip
    for label, (organ, value) in enumerate(zip(organs, (5, 30, 55), strict=True), start=1):
        tissue[organ], mask[organ] = value + random.normal(0, 6), label
    return tissue, mask


def _as_cone_beam(tissue: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Lower contrast, cupping and uneven shading, streaks through each slice, and more noise."""
    cupping = random.uniform(40, 60) * (_X**2 + _Y**2) / 70**2
    streaks = np.zeros(tissue.shape)
    for angle, offset, strength in random.uniform((0, -50, -45), (np.pi, 50, 45), (8, 3)):
        from_line = _X * np.cos(angle) + _Y * np.sin(angle) - offset
        streaks += strength * np.exp(-((from_line / 3) ** 2))
    shading = cupping + 8 * _waves(random, 150)
    return 0.5 * tissue + shading + streaks + random.normal(0, 18, tissue.shape) + 400
