"""Training a translator: unlabelled images in, reconstruction, diversity and a sample grid out."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from munch import Munch
from torch import Tensor, nn

from domainbed.algorithms.batch import Minibatches
from domainbed.core.checkpoints import save_checkpoint
from domainbed.core.distributed import world
from domainbed.core.seeds import seed_hash
from domainbed.datasets.base import to_pixels
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.memory import require_room
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.engine.store import ImageStore
from domainbed.engine.task import Task
from domainbed.model_selection import Record
from domainbed.reports.samples import save_sample_grid
from domainbed.runs.munit.algorithm import MUNIT
from domainbed.runs.munit.provenance import record_of
from munit.pixels import PixelRange
from munit.quality import measure, translate_in_fixed_styles
from munit.translator import crop_to_stride, fit_channels

_PROBE_IMAGES = 128


def probe_pixels(data: SplitDataset, count: int = _PROBE_IMAGES) -> Tensor:
    """A fixed sample of training images, mixed over the domains, to try translators on."""
    splits = data.training_splits
    parts = [
        data.dataset[split.env].images[split.items[: max(count // len(splits), 1)]]
        for split in splits
    ]
    return to_pixels(torch.from_numpy(np.random.default_rng(0).permutation(np.concatenate(parts))))


def _with_todays_names(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 called a discriminator a judge."""
    return {re.sub("^judge", "discriminator", name): value for name, value in stored.items()}


class MunitRun(Task):
    """Both of MUNIT's sides draw from one pool: the training domains' in-splits, equally often."""

    title = "Translator"
    algorithm: MUNIT

    def __init__(self, data: SplitDataset, config: Munch, runtime: Runtime, seed: int) -> None:
        seed_everything(seed, "weights")
        self.algorithm = algorithm = runtime.place(MUNIT(config.input_dim_a, config))
        self.runtime, self.seed = runtime, seed
        self.steps, self.checkpoint_freq = config.max_iter, config.snapshot_save_iter
        self.data, self.config = data, config
        self._require_room()
        self.store = ImageStore({env: data.dataset[env].images for env in data.train_envs}, runtime)
        self.range = PixelRange(config.pixel_range).to(runtime.device)
        self.probe = probe_pixels(data).to(runtime.device)
        self.images_per_step = algorithm.streams * config.batch_size
        self.pixels_per_step = self.images_per_step * self.probe[0, 0].numel()

    def _require_room(self) -> None:
        stride = self.algorithm.generators.a.stride
        sides = [side - side % stride for side in self.data.dataset.input_shape[1:]]
        sizes = [self.config.batch_size // world().size] * self.algorithm.streams
        shape, setting = (self.config.input_dim_a, *sides), "batch_size in the translator's config"
        require_room(self.algorithm, self.runtime, shape, [], sizes, setting)

    def restore(self, state: dict[str, Any]) -> None:
        super().restore({part: _with_todays_names(own) for part, own in state.items()})

    def fetch(self, step: int) -> tuple[Tensor, ...]:
        random = np.random.default_rng(seed_hash(self.seed, "batch", step))
        splits = self.data.training_splits
        drawn = [
            Split(splits[k].env, splits[k].items[[random.integers(len(splits[k]))]])
            for k in random.integers(len(splits), size=self.images_per_step)
        ]
        return (self.store.take(world().share(drawn)),)

    def prepare(self, *batch: Tensor) -> tuple[Minibatches, list[Tensor]]:
        generator = self.algorithm.generators.a
        pixels = fit_channels(to_pixels(batch[0]), generator.channels)
        pixels = crop_to_stride(pixels, generator.stride)
        # Noise within the 8-bit rounding. On a constant image, every instance norm would
        # otherwise multiply the gradient by 300, until it overflows.
        pixels = pixels + (world().rand(*pixels.shape, device=pixels.device) - 0.5) / 255
        return [], list(self.range(pixels).chunk(self.algorithm.streams))

    def modules_to_compile(self) -> list[nn.Module]:
        generators = self.algorithm.generators.children()
        return [
            *self.algorithm.discriminators,
            *(part for g in generators for part in g.children()),
        ]

    def evaluate(self, step: int) -> Record:
        generators, pixel_range = self.algorithm.generators, self.config.pixel_range
        return {
            "reconstruction": generators.reconstruction_error(self.probe, pixel_range),
            **asdict(measure(self.probe, self._translate(self.probe))),
        }

    def _translate(self, pixels: Tensor) -> Tensor:
        translator = self.algorithm.generators.translator(self.config.pixel_range)
        return translate_in_fixed_styles(translator, pixels)

    def describe(self, record: Record) -> dict[str, float]:
        shown = ("loss", "discriminator", "reconstruction", "diversity", "content", "step_time")
        return {name: record[name] for name in shown}

    def save_progress(self, records: list[Record], folder: Path) -> None:
        shown = self.probe[: self.config.display_size]
        path = folder / f"samples_{records[-1]['step']:08d}.png"
        save_sample_grid(shown, self._translate(shown), path)

    def finish(self, records: list[Record], folder: Path) -> dict[str, Any]:
        checkpoint = {**self.algorithm.generators.to_checkpoint(), "record": record_of(self.data)}
        save_checkpoint(checkpoint, folder / "model.pt")
        return {key: records[-1][key] for key in ("step", "reconstruction", "diversity", "content")}
