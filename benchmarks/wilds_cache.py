"""Time the WILDS cache and a DenseNet-121 step, on a generated folder of synthetic patches."""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from domainbed.datasets import wilds_package
from domainbed.engine.steps import Stepper
from mbdg_wilds.flags import parse_args
from mbdg_wilds.run import WildsRun
from mbdg_wilds.stand_in import write_camelyon17

_WARM_UP_STEPS = 5


def report(title: str, images: int, work: Callable[[], object]) -> None:
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"| {title} | {seconds:.1f} s | {images / seconds:,.0f} | {peak:.1f} GB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.wilds_cache", description=__doc__)
    parser.add_argument("--patches", type=int, default=50_000)
    patches = parser.parse_args().patches
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        write_camelyon17(Path(folder), patches)
        wilds_package.dataset_modules()
        flags = ["--dataset", "camelyon17", "--data-root", folder]
        print("| | Time | Images a second | Peak memory so far |\n|---|---|---|---|")
        report("Start, building the cache", patches, lambda: WildsRun(parse_args(flags)))
        report("Start, with the cache", patches, lambda: WildsRun(parse_args(flags)))

        task = WildsRun(parse_args(flags)).task()
        size, epoch, take_step = task.hparams["batch_size"], task.checkpoint_freq, Stepper(task)

        def train(steps: range) -> None:
            float([take_step(step) for step in steps][-1]["loss"])

        train(range(_WARM_UP_STEPS))
        report(
            "ERM, 20 steps", 20 * size, lambda: train(range(_WARM_UP_STEPS, _WARM_UP_STEPS + 20))
        )
        report("An epoch's batches alone", epoch * size, lambda: all(map(task.fetch, range(epoch))))


if __name__ == "__main__":
    main()
