"""No patient and no copy crosses a split of real files, whatever the flags."""

from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from domainbed.core.errors import UserError
from domainbed.datasets import PACS, ImageFolder, Manifest
from domainbed.datasets.splits import SplitDataset
from tests.helpers import make_image_tree

SMALL = {"image_size": 16}


def write_study(root, random, paired):
    """Synthetic patients, of whom some visit two sites. Returns each file's patient and picture."""
    truth, rows = {}, ["path,label,domain,Patient ID"]
    for number in range(120):
        site, label = random.choice(list("abc")), random.choice(list("xy"))
        first = 0 if paired or site != "c" else 100
        patient, picture = f"p{first + random.integers(45)}", int(random.integers(900))
        path = root / site / label / f"{patient}_{number}.{random.choice(['png', 'bmp', 'tif'])}"
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(picture).integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).save(path)
        truth[str(path)] = patient, picture
        rows.append(f"{path.relative_to(root)},{label},{site},{patient}")
    (root / "list.csv").write_text("\n".join(rows))
    return truth


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("paired", [False, True])
def test_no_patient_or_copy_crosses_a_split(tmp_path, seed, paired):
    truth = write_study(root := tmp_path / "study", np.random.default_rng(seed), paired)
    sources = {
        None: Manifest(root / "list.csv", [2], SMALL),
        r"p\d+_": ImageFolder(root, [2], SMALL),
    }
    for group_by, dataset in sources.items():
        for test_envs, uda in [([2], 0), ([2], 0.4), ([], 0), *([([0, 2], 0.4)] if paired else [])]:
            flags = {"group_by": group_by, "paired": paired, "copies": "drop"}
            rows = list(SplitDataset(dataset, test_envs, seed, 0.25, uda, **flags).rows())
            assert sorted(row["path"] for row in rows) == sorted(truth)

            patients, pictures = defaultdict(set), defaultdict(set)
            for row in rows:
                if row["split"] != "left_out":
                    patient, picture = truth[row["path"]]
                    is_source = row["split"] in ("train", "validation")
                    patients[patient, paired and is_source].add(row["split"])
                    pictures[picture].add(row["split"])
            assert {len(splits) for splits in [*patients.values(), *pictures.values()]} == {1}
            assert {"train", "validation"} <= {row["split"] for row in rows}


def test_a_copy_stops_the_users_run_but_a_benchmark_only_counts_it(tmp_path):
    root = make_image_tree(tmp_path / "PACS", ["art_painting", "cartoon", "photo", "sketch"])
    Image.open(root / "sketch/flat/0.png").save(root / "photo/tall/other name.tif")
    with pytest.raises(UserError, match=r"sketch/flat/0.png = .*other name.tif.*--copies drop"):
        SplitDataset(ImageFolder(root, [3], SMALL), [3], copies="refuse")

    benchmark = PACS(tmp_path, [3], SMALL)
    data = SplitDataset(benchmark, [3], group_by=None, copies="refuse")
    assert list(data.rows()) == list(SplitDataset(benchmark, [3]).rows())
    assert data.notes() == ["1 held-out file(s) have a copy in a training domain."]


def test_files_without_groups_or_copies_keep_domainbeds_splits(tree):
    dataset = ImageFolder(tree, [2], SMALL)
    ours = SplitDataset(dataset, [2], 5, 0.2, 0.3, group_by=None, copies="refuse")
    assert list(ours.rows()) == list(SplitDataset(dataset, [2], 5, 0.2, 0.3).rows())
