"""Small synthetic datasets in the real on-disk layouts. They show the path working, and no more.

A patch is "tumour" if its nuclei are many and small. Each training hospital sees almost only one
class, so stain colour is a shortcut there; at the test hospital it is of no use.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from domainbed.core.files import cache_folder, taking_turns, write_text
from domainbed.core.seeds import seed_hash
from domainbed.datasets import wilds_package
from domainbed.translators.stain import EOSIN, HAEMATOXYLIN

# Share of the patches, share of tumours, and strength of haematoxylin and eosin.
_HOSPITALS = (
    (0.25, 0.99, 1.6, 0.25),
    (0.1, 0.5, 0.8, 0.7),  # OOD validation
    (0.1, 0.5, 2.0, 0.2),  # test
    (0.4, 0.01, 0.6, 0.8),
    (0.15, 0.99, 1.3, 0.35),
)
_COUNTRIES = {"KEN": "Africa", "BRA": "Americas", "IND": "Asia", "FRA": "Europe", "AUS": "Oceania"}


def build(name: str) -> Path:
    """Write the stand-in into the cache, once. Returns its data root."""
    root = cache_folder() / "synthetic-wilds-v1"
    with taking_turns(root, "making the stand-in"):
        if not any(root.glob(f"{name}_v*/RELEASE*")):
            write_fmow(root) if name == "fmow" else write_camelyon17(root)
    return root


def _spots(random: np.random.Generator, count: int, radius: float, side: int) -> np.ndarray:
    across = np.linspace(0, 1, side, dtype=np.float32) - random.random((2, count, 1), np.float32)
    rows, columns = np.exp(-((across / radius) ** 4))
    return np.minimum(rows.T @ columns, 1)


def _save(density: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * np.exp(-density)).astype(np.uint8)).save(path, compress_level=1)


def write_camelyon17(root: Path, patches: int = 3000) -> None:
    folder, random, rows = root / "camelyon17_v1.0", np.random.default_rng(seed_hash("patches")), []
    for hospital, (share, prevalence, *strengths) in enumerate(_HOSPITALS):
        for x in range(round(share * patches)):
            tumour = random.random() < prevalence
            nuclei = _spots(random, *((22, 0.055) if tumour else (12, 0.075)), side=96)
            haematoxylin, eosin = strengths * random.lognormal(0, 0.15, 2)
            density = (0.2 + nuclei[..., None]) * haematoxylin * np.array(HAEMATOXYLIN)
            density += (1 - 0.5 * nuclei[..., None]) * eosin * np.array(EOSIN)
            patient, slide = f"{hospital:03d}", 10 * hospital + x % 10
            name = f"patient_{patient}_node_0"
            _save(density, folder / "patches" / name / f"patch_{name}_x_{x}_y_0.png")
            rows.append(
                (patient, 0, x, 0, int(tumour), slide, hospital, int(random.random() < 0.1))
            )
    columns = ["patient", "node", "x_coord", "y_coord", "tumor", "slide", "center", "split"]
    write_text(folder / "metadata.csv", pd.DataFrame(rows, columns=columns).to_csv())
    write_text(folder / "RELEASE_v1.0.txt", "Synthetic. This is not Camelyon17.\n")


def write_fmow(root: Path, images: int = 1800) -> None:
    """Three classes by the size of their spots, under a tint that drifts with the years."""
    folder, random, rows = root / "fmow_v1.1", np.random.default_rng(seed_hash("tiles")), []
    categories = wilds_package.dataset_modules()[1].categories
    periods = [("train", 2002, 2013)] * 5 + [("val", 2002, 2013), ("test", 2002, 2013)]
    periods += [("val", 2013, 2016), ("test", 2016, 2018)]
    for row in range(images):
        split, first, last = periods[row % len(periods)]
        year, label = random.integers(first, last), int(random.integers(3))
        spots = _spots(random, 40 // (1 + 2 * label), 0.04 * (1 + label), side=224)
        tint = random.uniform(0.3, 1, 3) + np.array([(year - 2002) / 30, 0, 0])
        _save((0.4 + spots[..., None]) * tint, folder / "images" / f"rgb_img_{row}.png")
        country = random.choice(list(_COUNTRIES))
        rows.append((split, categories[label], country, f"{year}-06-01T12:00:00Z"))
    tables = {
        "rgb_metadata.csv": pd.DataFrame(
            rows, columns=["split", "category", "country_code", "timestamp"]
        ),
        "country_code_mapping.csv": pd.DataFrame(_COUNTRIES.items(), columns=["alpha-3", "region"]),
    }
    for name, table in tables.items():
        write_text(folder / name, table.to_csv(index=False))
    write_text(folder / "RELEASE_v1.1.txt", "Synthetic. This is not FMoW.\n")
