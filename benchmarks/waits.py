"""All else that a user waits for, at one size and at ten times that. Inputs are synthetic."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.inputs import Inputs, invent_results
from benchmarks.measuring import OUTPUT, Command, Timing, time_call, time_whole
from domainbed.translators import Context, make_translator

Waits = Iterator[tuple[str, Timing]]
_TINY_NETWORK = {"backbone": "mlp", "mlp_width": 8}  # so that reading images is what is timed


class Waiting:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._variables = {"XDG_CACHE_HOME": str(self._new_folder())}

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._inputs.scratch))

    def _time(self, script: str, repeats: int = 1, /, **flags: Any) -> Timing:
        name, *words = script.split()
        program = ["-m", f"domainbed.scripts.{name}", *words]
        return time_whole(Command(program, flags, self._variables), repeats)


class ImageWaits(Waiting):
    def cases(self) -> dict[str, Callable[[], Waits]]:
        return {
            "wait-start": self._start,
            "wait-images": self._images,
            "wait-many-images": self._many_images,
            "wait-predict": self._predict,
            "wait-features": self._features,
            "wait-translators": self._translators,
        }

    def _start(self) -> Waits:
        yield "`train --help`", self._time("train", 5, help=True)
        one_step = {"dataset": "Debug28", "steps": 1, "output_dir": OUTPUT}
        yield "`train`, one step on 48 digits", self._time("train", 3, **one_step)
        resnet = {"backbone": f"local-dir:{self._inputs.backbone()}", "batch_size": 1}
        for checkpoints, frequency in ((2, 100), (11, 1)):
            flags = one_step | {"steps": 11, "checkpoint_freq": frequency, "hparams": resnet}
            yield f"11 steps and {checkpoints} ResNet-50 checkpoints", self._time("train", **flags)

    def _train_on(self, count: int, side: int, size: int) -> Waits:
        flags = {"dataset": "PACS", "data_dir": self._inputs.photos(count, side), "steps": 1}
        flags |= {"hparams": _TINY_NETWORK | {"image_size": size}, "output_dir": OUTPUT}
        for cache in ("decoding", "from the cache"):
            yield (
                f"One step on {count:,} images of {side} px, {cache}",
                self._time("train", **flags),
            )

    def _images(self) -> Waits:
        for count in (1_000, 10_000):
            yield from self._train_on(count, 227, 224)
            flags = {"data_dir": self._inputs.photos(count) / "PACS", "output": f"{OUTPUT}/a.png"}
            yield f"`check_data` on {count:,} images", self._time("check_data", **flags)
        yield from self._train_on(200, 3000, 224)

    def _many_images(self) -> Waits:
        """As many files as DomainNet has."""
        for count in (58_600, 586_000):
            yield from self._train_on(count, 32, 32)

    def _predict(self) -> Waits:
        run, hparams = self._new_folder(), {"resnet18": True, "pretrained": False, "image_size": 64}
        data = {"dataset": "PACS", "data_dir": self._inputs.photos(20), "hparams": hparams}
        self._time("train", **data, steps=1, output_dir=run)
        for count in (10, 1_000, 10_000):
            flags = {"input": self._inputs.photos(count) / "PACS", "output": f"{OUTPUT}/a.csv"}
            timing = self._time("predict", run_dir=run, **flags)
            yield f"`predict` on {count:,} images, ResNet-18 at 64 px", timing
            if count > 10:
                flags |= {"output": OUTPUT, "copies": "keep"}
                yield "`evaluate` on them", self._time("evaluate", run_dir=run, **flags)

    def _features(self) -> Waits:
        """With a tiny backbone, so that the cache is what is timed."""
        backbone = f"local-dir:{self._inputs.backbone('test_resnet')}"
        hparams = {"freeze_backbone": True, "backbone": backbone, "image_size": 32}
        for count in (10_000, 100_000):
            flags = {"dataset": "ImageFolder", "data_dir": self._inputs.photos(count, 32) / "PACS"}
            flags |= {"hparams": hparams, "copies": "keep", "output_dir": OUTPUT}
            yield f"A frozen run on {count:,} images of 32 px", self._time("train", **flags)
            yield "The same on cached features", self._time("train", **flags)

    def _translators(self) -> Waits:
        for name in ("colour", "stain", "fourier", "randconv", "affine"):
            for side in (32, 224):
                images = torch.rand(96, 3, side, side)
                context = Context({}, (3, side, side), True, partial(_first, images))
                translate = partial(make_translator(name, context).translate, images)
                yield f"`{name}` on 96 images of {side} px", time_call(translate)


def _first(images: torch.Tensor, count: int) -> torch.Tensor:
    return images[:count]


class ScanWaits(Waiting):
    def cases(self) -> dict[str, Callable[[], Waits]]:
        return {"wait-scans": self._scans, "wait-structure-sets": self._structure_sets}

    def _scans(self) -> Waits:
        narrow = {"unet_levels": 4, "unet_width": 4, "domain_width": 4}
        hparams = {**narrow, "patch_size": [64] * 3, "spacing": [2] * 3}
        for shape in ((128, 128, 128), (288, 288, 256)):
            root, run = self._inputs.scans(shape, 2), self._new_folder()
            size = " x ".join(map(str, shape))
            flags = {"algorithm": "DANN_UNet", "data_dir": root, "hparams": hparams, "steps": 1}
            timing = self._time("check_data", data_dir=root, output=f"{OUTPUT}/a.png")
            yield f"`check_data` on 4 scans of {size}", timing
            timing = self._time("train", **flags, output_dir=run)
            yield "Preprocessing them, one step, and surface metrics on 2", timing
            yield "The same from the cache", self._time("train", **flags, output_dir=OUTPUT)
            timing = self._time("predict", run_dir=run, input=root / "a/images", output=OUTPUT)
            yield "`predict` on 2 of them", timing
            flags = {"input": root / "a/images", "output": OUTPUT}
            yield "The same by three models", self._time("predict", run_dir=[run] * 3, **flags)

    def _structure_sets(self) -> Waits:
        run, hparams = self._new_folder(), {"patch_voxels": 40_000, "spacing": [4] * 3}
        hparams |= {"unet_levels": 3, "unet_width": 4, "lr": 0.01}
        data = self._inputs.scans((128, 128, 128), 5)  # so that one case validates
        self._time(
            "train", algorithm="UNet", data_dir=data, hparams=hparams, steps=100, output_dir=run
        )
        for shape in ((128, 128, 60), (512, 512, 300)):
            site, size = self._inputs.series(shape), " x ".join(map(str, shape))
            flags = {"input": site / "images", "output": site / "labels", "format": "rtstruct"}
            timing = self._time("predict", run_dir=run, **flags)
            yield f"`predict`, from a DICOM series of {size} to a structure set", timing
            timing = self._time("evaluate", predictions=site / "labels", input=site, output=OUTPUT)
            yield "`evaluate`, which reads it as the labels and as the prediction", timing


class SweepWaits(Waiting):
    def cases(self) -> dict[str, Callable[[], Waits]]:
        return {"wait-sweep": self._sweep}

    def _sweep(self) -> Waits:
        for trials in (5, 50):
            folder, jobs = self._new_folder(), 1000 * trials
            search = {"datasets": "PACS", "algorithms": "ERM", "n_hparams": 100, "n_trials": trials}
            search |= {"data_dir": "data", "command_launcher": "dummy", "skip_confirmation": True}
            yield f"Planning {jobs:,} jobs", self._time("sweep launch", output_dir=folder, **search)
            invent_results(folder, jobs // 5)
            yield "`status` on them", self._time("sweep status", output_dir=folder)
            timing = self._time("collect_results", input_dir=folder, html=True)
            yield f"Tables and report of {jobs // 5:,} runs", timing
