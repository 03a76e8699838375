"""Ways to start a sweep's jobs.

Add your own to `REGISTRY`, or name it as `package.module:function`. As in DomainBed, it takes a
list of shell commands. Translators come first; a job whose translator is not ready waits for it.
"""

import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from domainbed.config.sweep import LaunchConfig
from domainbed.core.errors import UserError
from domainbed.core.names import require_name
from sweeps.jobs import Job
from sweeps.local import run_locally
from sweeps.slurm_options import read_options


@dataclass(frozen=True)
class BuiltIn:
    """It takes jobs and the sweep's flags, where a user's launcher takes commands."""

    launch: Callable[[Sequence[Job], LaunchConfig], None]


def _run_here(jobs: Sequence[Job], config: LaunchConfig, devices: list[dict[str, str]]) -> None:
    # A plug-in that a script imports from beside itself must be found in the workers too.
    shared = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    slots = devices * config.jobs_per_device
    if len(slots) > 1 and "OMP_NUM_THREADS" not in os.environ:  # or each would take every core
        shared["OMP_NUM_THREADS"] = str(max((os.cpu_count() or 1) // len(slots), 1))
    run_locally(config.root, jobs, [shared | slot for slot in slots])


def _local(jobs: Sequence[Job], config: LaunchConfig) -> None:
    _run_here(jobs, config, [{}])


def _multi_gpu(jobs: Sequence[Job], config: LaunchConfig) -> None:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = visible.replace(",", " ").split()
    else:
        import torch

        gpus = list(map(str, range(torch.cuda.device_count())))
    if not gpus:
        raise UserError("no GPU is visible; use --command_launcher local")
    _run_here(jobs, config, [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus])


def _slurm(jobs: Sequence[Job], config: LaunchConfig) -> None:
    from sweeps.slurm import submit

    count = submit(config.root, jobs, read_options(config.slurm))
    print(f"Submitted {count} job(s); follow them with `status`")


def dummy_launcher(commands: Sequence[str]) -> None:
    for command in commands:
        print(f"Dummy launcher: {command}")


Launcher = BuiltIn | Callable[[list[str]], object]
REGISTRY: dict[str, Launcher] = {
    "local": BuiltIn(_local),
    "multi_gpu": BuiltIn(_multi_gpu),
    "slurm": BuiltIn(_slurm),
    "dummy": dummy_launcher,
}


def find_launcher(given: str | Launcher) -> Launcher:
    if not isinstance(given, str):
        return given
    if ":" not in given:
        return REGISTRY[require_name(given, REGISTRY, "launcher")]
    try:
        return pkgutil.resolve_name(given)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import the launcher {given!r}: {error}") from error
