"""Ways to start a sweep's jobs.

Add your own to `REGISTRY`, or name it as `package.module:function`. As in DomainBed, it takes a
list of shell commands. Translators come first; a job whose translator is not ready waits for it.
"""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from domainbed.core.errors import UserError
from sweeps.jobs import Job
from sweeps.local import run_locally
from sweeps.slurm_options import read_options


@dataclass(frozen=True)
class BuiltIn:
    """It takes jobs and the sweep's flags, where a user's launcher takes commands."""

    launch: Callable[[Sequence[Job], argparse.Namespace], None]


def _local(jobs: Sequence[Job], args: argparse.Namespace) -> None:
    run_locally(args.output_dir, jobs, [{}] * args.jobs_per_device)


def _multi_gpu(jobs: Sequence[Job], args: argparse.Namespace) -> None:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = visible.replace(",", " ").split()
    else:
        import torch

        gpus = list(map(str, range(torch.cuda.device_count())))
    if not gpus:
        raise UserError("no GPU is visible; use --command_launcher local")
    slots = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] * args.jobs_per_device
    run_locally(args.output_dir, jobs, slots)


def _slurm(jobs: Sequence[Job], args: argparse.Namespace) -> None:
    from sweeps.slurm import submit

    count = submit(args.output_dir, jobs, read_options(args.slurm))
    print(f"Submitted {count} job(s); follow them with `status`")


def dummy_launcher(commands: Sequence[str]) -> None:
    for command in commands:
        print(f"Dummy launcher: {command}")


REGISTRY: dict[str, BuiltIn | Callable[[list[str]], object]] = {
    "local": BuiltIn(_local),
    "multi_gpu": BuiltIn(_multi_gpu),
    "slurm": BuiltIn(_slurm),
    "dummy": dummy_launcher,
}
