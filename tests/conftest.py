import os
from pathlib import Path

import pytest
import torch
from PIL import Image

from domainbed.core.files import replacing
from domainbed.datasets.mnist import read_embedded_digits
from tests.file_server import FileServer
from tests.helpers import RUNTIMES, TINY_TRANSLATOR, make_image_tree


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """Each test has its own cache, and runs on the CPU unless it is marked `gpu`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    torch.manual_seed(0)
    with RUNTIMES:
        yield
    torch.use_deterministic_algorithms(False)


def write_no_picture(*arguments):
    with replacing(arguments[-1]) as scratch:
        scratch.touch()


@pytest.fixture(autouse=True)
def without_drawing(request, monkeypatch):
    """Drawing would take half of a tiny run's time."""
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr("domainbed.runs.base.plot_curves", write_no_picture)
        monkeypatch.setattr("domainbed.runs.segmentation.scoring.plot_contours", write_no_picture)


@pytest.fixture
def reference():
    """The folder with real `data/`, which is too large for the project."""
    if "DOMAINBED_REFERENCE_DIR" not in os.environ:
        pytest.skip("DOMAINBED_REFERENCE_DIR is not set")
    return Path(os.environ["DOMAINBED_REFERENCE_DIR"])


@pytest.fixture
def tree(tmp_path):
    return make_image_tree(tmp_path / "my imagés")


@pytest.fixture(scope="session")
def digit_tree(tmp_path_factory):
    """Sixty real MNIST digits, dealt out to the same three domains."""
    root, (images, digits) = tmp_path_factory.mktemp("digits"), read_embedded_digits()
    for digit in (0, 1):
        for number, image in enumerate(images[digits == digit][:30].numpy()):
            folder = root / ("east", "north", "west")[number % 3] / str(digit)
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number}.png")
    return root


@pytest.fixture
def server():
    with FileServer() as running:
        yield running


@pytest.fixture
def tiny_config(tmp_path):
    path = tmp_path / "tiny.yaml"
    path.write_text(TINY_TRANSLATOR)
    return path


@pytest.fixture
def on_tree(tree, tiny_config):
    """Flags and hyperparameters for a model-based run on the tree that takes about a second."""
    return {
        "dataset": "ImageFolder",
        "data_dir": tree,
        "test_envs": "west",
        "algorithm": "MBDG",
        "steps": 6,
        "checkpoint_freq": 2,
        "hparams": {
            "image_size": 16,
            "cnn_width": 8,
            "batch_size": 4,
            "lr": 0.01,
            "mbdg_config_path": str(tiny_config),
        },
    }


@pytest.fixture
def scans(tmp_path):
    from tests.scans import make_scan_tree

    return make_scan_tree(tmp_path / "my scäns")


@pytest.fixture
def on_scans(scans):
    return {
        "data_dir": scans,
        "test_envs": "cbct",
        "algorithm": "DANN_UNet",
        "steps": 4,
        "checkpoint_freq": 2,
        "hparams": {"unet_levels": 2, "unet_width": 4, "batch_size": 1},
    }
