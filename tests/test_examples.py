"""The commands of docs/examples.md, on small synthetic data and with small networks."""

import csv
import importlib
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from domainbed.datasets.scans import phantom
from tests import dicom
from tests.helpers import make_image_tree, save_backbone

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[1] / "docs/examples.md"
ORGANS = ("Bladder", "Rectum", "Prostate")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def commands(heading):
    section = PAGE.read_text("utf-8").partition(f"## {heading}\n")[2].partition("\n## ")[0]
    lines = section.replace("\\\n", "").splitlines()
    return [shlex.split(line)[2:] for line in lines if line.startswith("python -m ")]


def run_example(heading, hparams, *flags):
    """Each command that trains gets these hyperparameters and flags on top of its own."""
    for module, *argv in commands(heading):
        if module.endswith(("train", "compare")) or "launch" in argv:
            own = json.loads(argv[argv.index("--hparams") + 1]) if "--hparams" in argv else {}
            argv += ["--hparams", json.dumps(own | hparams), "--steps", "2"]
            argv += [] if module.endswith("train") else ["--n_trials", "1", *flags]
        importlib.import_module(module).main(argv)


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def export_phantom(root, cases):
    """As a planning system would, with a patient of its own for each case."""
    random = np.random.default_rng(0)
    for domain, count in cases.items():
        for number in range(count):
            voxels, ids = phantom.make_case(random, cone_beam=domain == "cbct")
            image = sitk.GetImageFromArray(voxels)
            image.SetSpacing(phantom.SPACING)
            masks = {name: ids == label for label, name in enumerate(ORGANS, start=1)}
            folder = root / domain / "images" / f"case{number:02d}"
            dicom.write_export(folder, image, masks, patient=f"{domain}{number}")


def test_images_from_three_sites(tmp_path):
    root = make_image_tree(Path("mitoses"), ("midog_cs2", "midog_s360", "midog_xr"), per_class=10)
    lines = [
        f"{file.relative_to(root)},{file.parent.name},{file.parts[1]},{file.parts[1]}{file.stem}"
        for file in sorted(root.glob("*/*/*.png"))
    ]
    (root / "manifest.csv").write_text("\n".join(["path,label,domain,slide", *lines]))
    make_image_tree(Path("new_images"), ["any"], per_class=2)
    run_example("Images from three sites", {"backbone": save_backbone(tmp_path / "backbone")})
    assert len(json.loads(Path("comparison/comparison.json").read_text())["methods"]) == 6
    assert len(rows("classes.csv")) == 4


def test_scans_from_a_planning_system():
    export_phantom(Path("scans"), {"ct": 5, "cbct": 2})
    run_example("Scans from a planning system", {"unet_levels": 2})
    assert sorted(path.name for path in Path("contours").glob("*.dcm")) == [
        "case00.dcm",
        "case01.dcm",
    ]
    assert len(rows("scores/cases.csv")) == 2 * len(ORGANS)


def test_a_table_for_a_paper(tmp_path):
    make_image_tree(Path("data/PACS"), ("art_painting", "cartoon", "photo", "sketch"))
    small = {"backbone": save_backbone(tmp_path / "backbone")}
    run_example("A table for a paper", small, "--n_hparams", "1", "--skip_confirmation")
    table = Path("search/results.tex").read_text().splitlines()
    for algorithm in ("ERM", "CORAL", "MBDG"):
        first = next(line for line in table if line.startswith(algorithm))
        assert first.count("(1)") == 4
