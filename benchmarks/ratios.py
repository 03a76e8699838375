"""Our commands beside the originals': the same network, batch, steps and images."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.inputs import Inputs, switching_at
from benchmarks.measuring import OUTPUT, Command, CommandFailed, Timing, time_steps, time_whole
from domainbed.core import catalog

_TRAIN = ["-m", "domainbed.scripts.train"]
ORIGINAL = str(Path(__file__).with_name("original.py"))
_PUBLISHED_PROTOCOL = {"resnet50_augmix": False, "freeze_bn": True}


class Size(NamedTuple):
    warm_up: int  # records, which include compiling and capturing
    steps_per_sample: int
    batch: int  # for each domain, at 224 px
    patches: int  # in a Camelyon17 batch
    volume: tuple[int, int, int]
    digit_steps: int
    photo_steps: int
    settings: int  # in the sweep
    every: int  # PACS, and the sweep's digits, keep one image in so many


SIZES = {
    "full": Size(2, 50, 32, 200, (160, 160, 128), 5001, 5001, 20, 1),
    "small": Size(1, 1, 2, 8, (64, 64, 64), 201, 11, 2, 50),
}


class Row(NamedTuple):
    case: str
    baseline_name: str
    baseline: Timing
    ours: Timing


@dataclass
class Ratios:
    inputs: Inputs
    size: Size
    samples: int
    repeats: int
    data_dir: Path | None
    checkouts: dict[str, Path | None]

    def cases(self) -> dict[str, Callable[[], Iterator[Row]]]:
        algorithms = catalog.ALGORITHM_ORDER[: catalog.ALGORITHM_ORDER.index("MBDG") + 1]
        return {
            "run-colored-mnist": partial(self._whole_run, "ColoredMNIST"),
            "run-pacs": partial(self._whole_run, "PACS"),
            "run-sweep": self._sweep,
            "translator-32": partial(self._translator, 32, "small"),
            "translator-224": partial(self._translator, 224, "224px"),
            "camelyon17": self._camelyon17,
            "unet": self._unet,
            **{f"step-{name}": partial(self._step, name) for name in algorithms},
        }

    def ours(self, program: list[str], flags: dict[str, Any]) -> Command:
        """With caches of its own, which are empty at first."""
        cache = tempfile.mkdtemp(dir=self.inputs.scratch)
        names = ("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        return Command(program, flags, dict.fromkeys(names, cache))

    def _theirs(self, tool: str, program: list[str], flags: dict[str, Any]) -> Command | None:
        if (checkout := self.checkouts[tool]) is None:
            return None
        variables = {
            "PYTHONPATH": str(checkout),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "TORCH_HOME": str(self.inputs.backbone()),
        }
        return Command(program, flags, variables, checkout)

    def _baseline(
        self, tool: str, theirs: Command | None, ours: Command, time: Callable[[Command], Timing]
    ) -> tuple[str, Timing]:
        if theirs:
            try:
                return tool, time(theirs)
            except CommandFailed as error:
                print(f"{tool} cannot run the next case: {error}", file=sys.stderr)
        return "our `--eager`", time(replace(ours, flags=ours.flags | {"eager": True}))

    def compare_steps(self, case: str, tool: str, theirs: Command | None, ours: Command) -> Row:
        baseline = self._baseline(tool, theirs, ours, self.time_steps)
        return Row(case, *baseline, self.time_steps(ours))

    def time_steps(self, command: Command) -> Timing:
        return time_steps(command, self.size.warm_up, self.samples)

    def _both_trains(self, tool: str, flags: dict[str, Any]) -> tuple[Command | None, Command]:
        flags = flags | {"output_dir": OUTPUT, "hparams": _PUBLISHED_PROTOCOL | flags["hparams"]}
        own = (
            {"backbone": f"local-dir:{self.inputs.backbone()}"}
            if flags["dataset"] == "PACS"
            else {}
        )
        ours = self.ours(_TRAIN, flags | {"hparams": flags["hparams"] | own})
        return self._theirs(tool, [ORIGINAL, "train"], flags), ours

    def _step(self, algorithm: str) -> Iterator[Row]:
        case = f"{algorithm} step, ResNet-50, 3 x {self.size.batch}"
        yield self.compare_steps(case, *self.step_commands(algorithm, self.size.batch))

    def step_commands(
        self, algorithm: str, batch: int, **more: Any
    ) -> tuple[str, Command | None, Command]:
        """With any penalty switched on, and alternating steps in equal numbers."""
        hparams, tool = {"batch_size": batch} | switching_at(0, algorithm) | more, "DomainBed"
        if algorithm == "SANDMask":
            hparams["tau"] = 0.5
        if algorithm == "MBDG":
            folder, tool = self.inputs.translator("224px"), "arobey1/mbdg"
            hparams["mbdg_model_path"] = str(folder / "model.pt")
            hparams["mbdg_config_path"] = str(folder / "config.yaml")
        turns = 2 if "d_steps_per_g_step" in hparams else 1
        flags = {
            "dataset": "PACS",
            # DomainBed's loader never returns if an in-split is smaller than a batch.
            "data_dir": self.inputs.photos(max(20, 5 * batch + 4)),
            "algorithm": algorithm,
            "hparams": hparams,
            "checkpoint_freq": max(self.size.steps_per_sample, turns),
            "skip_model_save": True,
        }
        return tool, *self._both_trains(tool, flags)

    def _real(self, dataset: str, every: int) -> Path:
        if self.data_dir is None:
            raise CommandFailed("whole runs need --data_dir")
        return self.inputs.part_of(self.data_dir, dataset, every)

    def _whole_run(self, dataset: str) -> Iterator[Row]:
        size, is_pacs = self.size, dataset == "PACS"
        flags = {
            "dataset": dataset,
            "data_dir": self._real(dataset, size.every if is_pacs else 1),
            "steps": size.photo_steps if is_pacs else size.digit_steps,
            "hparams": {"batch_size": size.batch} if is_pacs else {},
        }
        theirs, ours = self._both_trains("DomainBed", flags)
        time = partial(time_whole, repeats=self.repeats)
        baseline = self._baseline("DomainBed", theirs, self.ours(_TRAIN, ours.flags), time)
        case = f"ERM on {dataset}, {flags['steps']} steps"
        yield Row(f"{case}, cold", *baseline, time_whole(ours))
        yield Row(f"{case}, warm", *baseline, time(ours))
        every_image = replace(ours, flags=ours.flags | {"full_train_eval": True})
        yield Row(f"{case}, warm, equal work", *baseline, time(every_image))

    def _sweep(self) -> Iterator[Row]:
        size, program = self.size, ["-m", "domainbed.scripts.sweep", "launch"]
        flags = {
            "datasets": "ColoredMNIST",
            "algorithms": "ERM",
            "data_dir": self._real("ColoredMNIST", size.every),
            "output_dir": OUTPUT,
            "n_hparams": size.settings,
            "n_trials": 1,
            "steps": size.photo_steps,
            "command_launcher": "local",
            "single_test_envs": True,
            "skip_confirmation": True,
        }
        if (theirs := self._theirs("DomainBed", program, flags)) is None:
            raise CommandFailed("the sweep needs --domainbed")
        case = f"ColoredMNIST sweep, {size.settings} settings x 3 domains, cold"
        yield Row(case, "DomainBed", time_whole(theirs), time_whole(self.ours(program, flags)))

    def _translator(self, side: int, config: str) -> Iterator[Row]:
        flags = {
            "config": self.inputs.translator(config) / "config.yaml",
            "image_size": side,
            "checkpoint_freq": self.size.steps_per_sample * (50 if side == 32 else 1),
            "output_dir": OUTPUT,
        }
        data = {"dataset": "PACS", "data_dir": self.inputs.photos(20)}
        ours = self.ours(["-m", "domainbed.scripts.train_munit"], flags | data)
        theirs = self._theirs("arobey1/mbdg", [ORIGINAL, "munit"], flags)
        yield self.compare_steps(f"Translator iteration, {side} px", "arobey1/mbdg", theirs, ours)

    def _camelyon17(self) -> Iterator[Row]:
        """The original's primal-dual MBDG does not start on WILDS."""
        folder, size = self.inputs.translator("96px"), self.size
        flags = {
            "dataset": "camelyon17",
            "data-root": self.inputs.patches(max(size.patches * size.steps_per_sample // 3, 60)),
            "train-alg": "MBDG",
            "model-path": folder / "model.pt",
            "batch-size": size.patches,
            "n-epochs": 1000,
            "results-path": OUTPUT,
        }
        case = f"MBDG step, DenseNet-121, {size.patches} at 96 px"
        yield self.compare_steps(case, "", None, self.ours(["-m", "mbdg_wilds"], flags))

    def _unet(self) -> Iterator[Row]:
        """The original is Keras code that does not start."""
        paper = {"unet_levels": 6, "unet_norm": "none", "unet_anisotropic": False, "lz": 9}
        paper |= {"batch_size": 1, "cross_entropy_weight": 0}
        flags = {
            "algorithm": "DANN_UNet",
            "data_dir": self.inputs.scans(self.size.volume, 3),
            "hparams": {**paper, "patch_size": self.size.volume, "lr": 1e-4},
            "checkpoint_freq": self.size.steps_per_sample,
            "output_dir": OUTPUT,
        }
        case = f"DANN_UNet step, 2 x {' x '.join(map(str, self.size.volume))}"
        yield self.compare_steps(case, "", None, self.ours(_TRAIN, flags))
