"""Time our commands, beside the original tools where you have checkouts of them."""

import argparse
import fnmatch
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import shortcuts
from benchmarks.contouring import contour_a_ct
from benchmarks.inputs import Inputs
from benchmarks.measuring import CommandFailed
from benchmarks.ratios import SIZES, Ratios
from benchmarks.waits import ImageWaits, ScanWaits, SweepWaits


def _folder(text: str) -> Path:
    if not (path := Path(text).expanduser().resolve()).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return path


def parse_args(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add, size = parser.add_argument, "full" if torch.cuda.is_available() else "small"
    add(
        "cases", nargs="*", default=["*"], help="names or patterns, such as 'step-*' (default: all)"
    )
    add("--domainbed", type=_folder, help="a checkout of facebookresearch/DomainBed")
    add("--mbdg", type=_folder, help="a checkout of arobey1/mbdg")
    add("--nnunet_python", help="the python of an environment that has nnunetv2")
    add("--data_dir", type=_folder, help="holds MNIST and PACS, for whole runs")
    add("--size", choices=list(SIZES), default=size, help="default: full on a GPU, else small")
    add("--batch_size", type=int, help="for each domain, in place of that of --size")
    add("--samples", type=int, default=3, help="of each step's time (default: %(default)s)")
    add("--repeats", type=int, default=1, help="of each whole run (default: %(default)s)")
    return parser.parse_args(argv)


def _rows(cases: dict[str, Callable[[], Iterator[Any]]], patterns: list[str], *header: str) -> Any:
    chosen = [name for name in cases if any(fnmatch.fnmatch(name, p) for p in patterns)]
    if chosen:
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for name in chosen:
        try:
            yield from cases[name]()
        except CommandFailed as error:
            print(f"| {name} | **not measured**: {error} |", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        inputs, checkouts = (
            Inputs(Path(scratch)),
            {"DomainBed": args.domainbed, "arobey1/mbdg": args.mbdg},
        )
        size = SIZES[args.size]._replace(batch=args.batch_size or SIZES[args.size].batch)
        ratios = Ratios(inputs, size, args.samples, args.repeats, args.data_dir, checkouts)
        compared = ratios.cases() | shortcuts.cases(ratios)
        compared["contouring"] = partial(contour_a_ct, ratios, args.nnunet_python)
        waits = ImageWaits(inputs).cases() | ScanWaits(inputs).cases() | SweepWaits(inputs).cases()
        for pattern in args.cases:
            if not fnmatch.filter(names := [*compared, *waits], pattern):
                sys.exit(f"error: no case matches {pattern}; the cases are {', '.join(names)}")
        threads = f"CPU, {torch.get_num_threads()} threads"
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else threads
        print(f"{device}; torch {torch.__version__}; median (least to most), peak memory")
        header = "Case", "Baseline", "Its time", "Ours", "Ratio"
        for case, tool, baseline, ours in _rows(compared, args.cases, *header):
            ratio = baseline.median / ours.median
            print(f"| {case} | {tool} | {baseline} | {ours} | {ratio:.2f} |", flush=True)
        for case, timing in _rows(waits, args.cases, "Case", "Time"):
            print(f"| {case} | {timing} |", flush=True)


if __name__ == "__main__":
    main()
