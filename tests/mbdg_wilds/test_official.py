"""Miniatures with real metadata rows and synthetic images, through the real wilds package."""

import csv
import shutil
import subprocess
import sys
from collections import defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from domainbed.datasets import wilds_package
from mbdg_wilds.data import WILDS
from tests.helpers import run_wilds


def fmow_miniature(rows, root):
    (folder := root / "fmow_v1.1").mkdir()
    (folder / "RELEASE_v1.1.txt").touch()
    for name in ("rgb_metadata.csv", "country_code_mapping.csv"):
        shutil.copyfile(rows / f"fmow_{name}", folder / name)
    return [
        folder / f"images/rgb_img_{n}.png"
        for n in range(len(pd.read_csv(folder / "rgb_metadata.csv")))
    ]


def camelyon17_miniature(rows, root):
    (folder := root / "camelyon17_v1.0").mkdir()
    (folder / "RELEASE_v1.0.txt").touch()
    table = pd.read_csv(rows / "camelyon17_metadata.csv", index_col=0, dtype={"patient": str})
    table.loc[table.index[::7], "split"] = 1  # these rows come without the official split
    table.to_csv(folder / "metadata.csv")
    return [
        folder / f"patches/patient_{p}_node_{n}/patch_patient_{p}_node_{n}_x_{x}_y_{y}.png"
        for p, n, x, y in table[["patient", "node", "x_coord", "y_coord"]].to_numpy()
    ]


@pytest.fixture(params=["camelyon17", "fmow"])
def source(request, reference, tmp_path):
    make = fmow_miniature if request.param == "fmow" else camelyon17_miniature
    random = np.random.default_rng(0)
    for path in make(reference / "data/wilds_rows", tmp_path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (16, 16, 3), dtype=np.uint8)).save(path)
    return wilds_package.open_dataset(request.param, tmp_path, "official")


def test_our_splits_hold_the_images_and_labels_of_wilds_subsets(source):
    dataset = WILDS(source, 16, short=False)
    for name, domain in zip(dataset.domain_names, dataset.datasets, strict=True):
        images, labels, _ = zip(*source.get_subset(name), strict=True)
        assert np.array_equal(domain.images, images)
        assert np.array_equal(domain.labels, labels)


def test_the_summary_has_the_official_metrics_of_the_prediction_file(source, reference, tmp_path):
    name, folder = source.dataset_name, tmp_path / "run"
    summary = run_wilds(folder, dataset=name, data_root=tmp_path, trial_index=4, batch_size=8)
    predicted = np.loadtxt(folder / name / f"{name}_split:test_seed:4_epoch:best_pred.csv", int)
    subset, metrics = source.get_subset("test"), summary["test"]["test"]
    assert metrics == wilds_package.evaluate(source, subset.indices, predicted)
    assert metrics["acc_avg"] == pytest.approx((predicted == subset.y_array.numpy()).mean())
    assert len(list((folder / name).iterdir())) == len(source.split_dict) - 1
    rows = csv.DictReader((folder / "groups.csv").read_text().splitlines())
    assert sum(int(row["count"]) for row in rows if row["split"] == "test") == len(subset)


@pytest.mark.parametrize("source", ["fmow"], indirect=True)
def test_worst_region_accuracy_by_hand(source, reference):
    expected = pd.read_csv(reference / "data/wilds_rows/fmow_expected.csv").iloc[source.full_idxs]
    assert np.array_equal(source.y_array, expected.y)
    right = np.random.default_rng(0).random(len(expected)) < 0.6
    by_region = defaultdict(list)
    for region, is_right in zip(expected.region, right, strict=True):
        by_region[region].append(is_right)
    metrics = wilds_package.evaluate(source, np.arange(len(right)), expected.y.to_numpy() + ~right)
    worst = min(fmean(hits) for region, hits in by_region.items() if region != "Other")
    assert metrics["acc_worst_region"] == pytest.approx(worst)


def test_importing_wilds_starts_no_version_check_and_keeps_the_pixel_limit():
    script = (
        "from domainbed.datasets.wilds_package import dataset_modules, Image;"
        "limit = Image.MAX_IMAGE_PIXELS; dataset_modules(); import wilds.version;"
        "assert wilds.version.check_outdated is None and Image.MAX_IMAGE_PIXELS == limit"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
