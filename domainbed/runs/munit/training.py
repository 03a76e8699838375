"""Training a translator until one passes its checks."""

import json
import shutil
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from munch import Munch

from domainbed.core.checkpoints import load_checkpoint
from domainbed.core.distributed import leader_only, world
from domainbed.core.errors import UserError
from domainbed.core.files import replacing, short_digest, taking_turns, write_text
from domainbed.core.seeds import seed_hash
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.forecast import duration_text
from domainbed.engine.loop import train
from domainbed.engine.run_folder import RunFolder
from domainbed.engine.runtime import Runtime
from domainbed.engine.steps import Stepper
from domainbed.runs.munit.run import MunitRun
from domainbed.translators.munit_paths import default_model_folder
from munit.config import check_trainable, dump_config
from munit.networks import smallest_side
from munit.quality import Quality
from munit.translator import check_channels

ATTEMPTS = 3
_TIMED_BATCH_SIZE = 2
_TIMED_STEPS = 2
_SECONDS_OF_A_SURE_TIMING = 2


class MunitTraining:
    """A config and a set of training images. Between them they decide a translator."""

    def __init__(self, data: SplitDataset, config: Munch) -> None:
        self.data = data
        self.config = _completed(config, data.dataset.input_shape)
        self.identity = {
            "config": self.config.toDict(),
            "domains": [data.dataset.domain_names[env] for env in data.train_envs],
            "image_shape": data.dataset.input_shape,
            "trial_seed": data.trial_seed,
            "images": [short_digest(data.ids([split]).tobytes()) for split in data.training_splits],
        }
        if data.dataset.range_key:
            self.identity["pixel_range"] = data.dataset.range_key
        self.key = short_digest(repr(self.identity).encode())
        self.cache_folder = default_model_folder(type(data.dataset), data.test_envs) / self.key

    def refuse_if_slow(self, runtime: Runtime, hours: float, remedy: str) -> None:
        """A GPU is never refused, nor is a translator that someone has started to train."""
        if runtime.on_gpu or any(self.cache_folder.glob("attempt-*/results.jsonl")):
            return
        if (seconds := self._expected_seconds(runtime)) > 3600 * hours:
            raise UserError(
                f"training a MUNIT translator would take about {duration_text(seconds)} on this "
                f"CPU; {remedy}"
            )

    @leader_only
    def _expected_seconds(self, runtime: Runtime) -> float:
        """From a small batch, since a whole one of large images takes a minute and gigabytes."""
        config = Munch(self.config, batch_size=min(self.config.batch_size, _TIMED_BATCH_SIZE))
        take_step, times = Stepper(MunitRun(self.data, config, runtime, seed=0)), [0.0]
        while len(times) <= _TIMED_STEPS and times[-1] < _SECONDS_OF_A_SURE_TIMING:
            started = time.perf_counter()
            take_step(0)
            times.append(time.perf_counter() - started)
        return times[-1] * config.max_iter * self.config.batch_size / config.batch_size

    def ensure_cached(self, runtime: Runtime) -> dict[str, Any]:
        folder = RunFolder(self.cache_folder, self.identity)
        turn = taking_turns(folder.path, "training this translator")
        with turn if world().is_leader else nullcontext():
            self._repair_cache()
            with folder.claimed():
                return self.train_in(folder, runtime)

    @leader_only
    def _repair_cache(self) -> None:
        """Remove what is damaged. An intact attempt is then published again, and not retrained."""
        top = self.cache_folder
        if _is_damaged(top):
            for folder in filter(_is_damaged, [*top.glob("attempt-*"), top]):
                for name in ("done", "summary.json", "model.pt", "config.yaml", "results.jsonl"):
                    (folder / name).unlink(missing_ok=True)
                RunFolder(folder, self.identity).write_identity()
        elif (top / "done").exists():  # a config that was cut short would still load
            write_text(top / "config.yaml", dump_config(self.config))

    def train_in(self, folder: RunFolder, runtime: Runtime) -> dict[str, Any]:
        """Leave `model.pt`, `config.yaml` and `samples.png` in a claimed folder."""
        if folder.is_done() and world().from_leader((folder.path / "model.pt").exists):
            return folder.read_summary()
        print(f"Training a translator on {', '.join(self.identity['domains'])} in {folder.path}")
        for number in range(1, ATTEMPTS + 1):
            attempt_path = folder.path / f"attempt-{number}"
            with RunFolder(attempt_path, self.identity).claimed() as attempt:
                seed = seed_hash(self.data.trial_seed, "translator", number)
                summary = train(MunitRun(self.data, self.config, runtime, seed), attempt)
            quality = Quality(summary["diversity"], summary["content"])
            faults = " and ".join(
                quality.faults(self.config.min_diversity, self.config.min_content)
            )
            if not faults:
                self._publish(attempt_path, summary["step"], folder.path)
                folder.mark_done(summary := {**summary, "attempt": number})
                return summary
            print(f"Attempt {number} of {ATTEMPTS} is rejected: {faults}")
        raise UserError(
            f"the translator failed {ATTEMPTS} times: {faults}; look at the samples in "
            f"{attempt_path}, then train for longer or change the config's loss weights"
        )

    @leader_only
    def _publish(self, attempt: Path, step: int, folder: Path) -> None:
        write_text(folder / "config.yaml", dump_config(self.config))
        for source, name in ((f"samples_{step:08d}.png", "samples.png"), ("model.pt", "model.pt")):
            with replacing(folder / name) as scratch:
                shutil.copyfile(attempt / source, scratch)


def _is_damaged(folder: Path) -> bool:
    if not (folder / "done").exists():
        return False
    try:
        for name in ("run.json", "summary.json"):
            json.loads((folder / name).read_bytes())
        load_checkpoint(folder / "model.pt")
    except (UserError, ValueError, FileNotFoundError):
        return True
    return False


def _completed(config: Munch, input_shape: Sequence[int]) -> Munch:
    """The config with the choices that it leaves open made, once it is known to fit the images."""
    check_trainable(config)
    channels = config.input_dim_a or input_shape[0]
    if config.input_dim_b not in (None, channels):
        raise UserError("input_dim_a and input_dim_b must agree: both sides see the same images")
    if channels != 3 and (config.vgg_w or config.pixel_range == "imagenet"):
        raise UserError("vgg_w and the pixel range `imagenet` need three channels")
    check_channels(input_shape[0], channels)
    if min(input_shape[1:]) < (needed := smallest_side(config)):
        raise UserError(
            f"the translator's config needs images of {needed} px or more, and these have "
            f"{min(input_shape[1:])}; lower n_downsample, n_layer or num_scales"
        )
    # Black backgrounds sit at the tanh's limit in [-1, 1], where a whole channel can die.
    pixel_range = config.pixel_range or ("[-1, 1]" if input_shape[0] == 3 else "[0, 1]")
    return Munch(config, input_dim_a=channels, input_dim_b=channels, pixel_range=pixel_range)
