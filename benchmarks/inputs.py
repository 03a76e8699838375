"""Synthetic images, scans and weights for the benchmarks. Each is made once, when asked for."""

import json
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import yaml
from PIL import Image

from domainbed.datasets.folders import image_files
from domainbed.datasets.mnist import read_mnist
from domainbed.hparams_registry import default_hparams
from domainbed.hyperparameters import Hparams
from domainbed.translators.munit_paths import config_path
from munit import load_config
from munit.translator import GeneratorPair
from sweeps.folder import SweepFolder

_PACS_DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
_DISTINCT_PHOTOS = 200


def switching_at(step: int, algorithm: str) -> Hparams:
    """Hyperparameters that bring every phase of an algorithm into a short run."""
    declared = default_hparams(algorithm, "Debug28")
    turns = {"d_steps_per_g_step": 1} if "d_steps_per_g_step" in declared else {}
    return turns | {name: step for name in declared if name.endswith(("iters", "linear_steps"))}


class Inputs:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    def _once(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (folder := self.scratch / name).exists():
            folder.mkdir()
            make(folder)
        return folder

    def photos(self, count: int, side: int = 227) -> Path:
        """Smooth noise as JPEG files, laid out like PACS. A trailer makes each file distinct."""

        def make(root: Path) -> None:
            coarse = np.random.default_rng(0).integers(0, 256, (_DISTINCT_PHOTOS, 24, 24, 3))
            contents = []
            for pixels in coarse[:count].astype(np.uint8):
                Image.fromarray(pixels).resize((side, side)).save(root / "one.jpg", quality=90)
                contents.append((root / "one.jpg").read_bytes())
            for number in range(count):
                folder = root / "PACS" / _PACS_DOMAINS[number % 4] / f"class {number // 4 % 5}"
                folder.mkdir(parents=True, exist_ok=True)
                content = contents[number % len(contents)] + str(number).encode()
                (folder / f"{number}.jpg").write_bytes(content)

        return self._once(f"photos {count} {side}", make)

    def part_of(self, data_dir: Path, dataset: str, every: int) -> Path:
        """Every nth image of the real PACS or MNIST."""

        def link_images(root: Path) -> None:
            for folder in data_dir.glob("PACS/*/*"):
                (root / folder.relative_to(data_dir)).mkdir(parents=True)
                for file in map(Path, image_files(folder)[::every]):
                    (root / file.relative_to(data_dir)).symlink_to(file)

        def write_digits(root: Path) -> None:
            (folder := root / "MNIST/raw").mkdir(parents=True)
            names = ("images-idx3-ubyte", "labels-idx1-ubyte")
            for name, values in zip(names, read_mnist(data_dir), strict=True):
                for split, part in zip(("train", "t10k"), values[::every].chunk(2), strict=True):
                    header = bytes([0, 0, 8, part.dim()]) + np.array(part.shape, ">u4").tobytes()
                    (folder / f"{split}-{name}").write_bytes(header + part.byte().numpy().tobytes())

        return self._once(f"{dataset} {every}", link_images if dataset == "PACS" else write_digits)

    def backbone(self, name: str = "resnet50.tv_in1k") -> Path:
        """Random weights, as timm's `local-dir:` and where torchvision looks for its ResNet-50."""

        def make(folder: Path) -> None:
            import timm
            from torchvision.models import ResNet50_Weights

            network, architecture = timm.create_model(name), name.partition(".")[0]
            config = {"architecture": architecture, "pretrained_cfg": network.pretrained_cfg}
            (folder / "config.json").write_text(json.dumps(config))
            torch.save(network.state_dict(), folder / "pytorch_model.bin")
            (cache := folder / "hub/checkpoints").mkdir(parents=True)
            file = ResNet50_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
            (cache / file).symlink_to(folder / "pytorch_model.bin")

        return self._once(name, make)

    def translator(self, shipped: str) -> Path:
        """A folder with random weights in a shipped config's networks, and the paper's losses."""

        def make(folder: Path) -> None:
            ours, path = load_config(config_path(shipped)), folder / "config.yaml"
            networks = {"gen": dict(ours.gen), "dis": dict(ours.dis), "pixel_range": "[-1, 1]"}
            path.write_text(yaml.safe_dump(networks | {"input_dim_a": 3, "input_dim_b": 3}))
            config = load_config(path)
            path.write_text(yaml.safe_dump(config.toDict()))  # the original has no defaults
            checkpoint = GeneratorPair(3, config).to_checkpoint()
            for state in checkpoint.values():  # the original expects these, and never reads them
                for key in [k for k in state if k.startswith("dec.model.0") and "bias" in k]:
                    for name in ("norm.running_mean", "norm.running_var"):
                        state[key.replace("conv.bias", name)] = torch.ones_like(state[key])
            torch.save(checkpoint, folder / "model.pt")

        return self._once(f"translator {shipped}", make)

    def patches(self, count: int) -> Path:
        from mbdg_wilds.stand_in import write_camelyon17

        return self._once(f"patches {count}", lambda root: write_camelyon17(root, count))

    def scans(self, shape: tuple[int, int, int], cases: int) -> Path:
        """Noise around one bright ball, in two domains, at 1 mm."""

        def make(root: Path) -> None:
            import SimpleITK as sitk

            mask = _ball(shape, 0.45)
            for number in range(2 * cases):
                noise = np.random.default_rng(number).integers(0, 50, mask.shape, np.int16)
                for kind, voxels in (("images", noise + 100 * mask), ("labels", mask)):
                    (folder := root / "ab"[number % 2] / kind).mkdir(parents=True, exist_ok=True)
                    sitk.WriteImage(sitk.GetImageFromArray(voxels), folder / f"{number}.nii.gz")

        return self._once(f"scans {shape} {cases}", make)

    def ct(self, shape: tuple[int, int, int], spacing: tuple[float, ...]) -> Path:
        """A NIfTI file with a noisy ball of water in air."""

        def make(folder: Path) -> None:
            import SimpleITK as sitk

            image = sitk.GetImageFromArray(_ct_voxels(shape))
            image.SetSpacing(spacing)
            sitk.WriteImage(image, folder / "ct.nii.gz")

        return self._once(f"ct {shape} {spacing}", make) / "ct.nii.gz"

    def series(self, shape: tuple[int, int, int]) -> Path:
        """The same ball at 1 mm, in the DICOM folder `images/case`."""

        def make(root: Path) -> None:
            from pydicom import Dataset, uid

            (folder := root / "images/case").mkdir(parents=True)
            names = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
            shared = {name: uid.generate_uid() for name in names}
            for z, pixels in enumerate(_ct_voxels(shape)):
                picture = Dataset()
                picture.SOPClassUID, picture.Modality = uid.CTImageStorage, "CT"
                for name, value in shared.items():
                    setattr(picture, name, value)
                picture.ImagePositionPatient, picture.PixelSpacing = [0, 0, z], [1, 1]
                picture.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
                picture.set_pixel_data(pixels, "MONOCHROME2", 16)
                picture.save_as(folder / f"{z}.dcm", enforce_file_format=True)

        return self._once(f"series {shape}", make)


def _ball(shape: tuple[int, int, int], radius: float) -> np.ndarray:
    """As [z, y, x], with a radius of 1 reaching the faces."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape[::-1]), indexing="ij", sparse=True)
    return (z**2 + y**2 + x**2 < radius**2).astype(np.uint8)


def _ct_voxels(shape: tuple[int, int, int]) -> np.ndarray:
    noise = np.random.default_rng(0).integers(0, 50, shape[::-1], np.int16)
    return noise + np.int16(1000) * _ball(shape, 0.8) - 1000


def invent_results(sweep: Path, runs: int, records: int = 51) -> None:
    """For the first jobs of a planned sweep over PACS."""
    keys = [f"env{env}_{split}_acc" for env in range(4) for split in ("in", "out")]
    hparams = default_hparams("ERM", "PACS")
    for job in SweepFolder(str(sweep)).planned_jobs()[:runs]:
        settings = {"args": job.flags | {"steps": None}, "hparams": hparams}
        lines = (
            json.dumps(
                settings | {"step": step} | {k: random.random() for k in keys}, sort_keys=True
            )
            for step in range(records)
        )
        (sweep / job.name).mkdir()
        (sweep / job.name / "results.jsonl").write_text("\n".join(lines) + "\n")
        (sweep / job.name / "done").touch()
