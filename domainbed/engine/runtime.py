"""The device, and the choices that make the default path fast on it."""

import gc
import os
import random
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from domainbed.algorithms.base import Algorithm
from domainbed.algorithms.registry import is_capturable
from domainbed.config.shared import ExecutionConfig
from domainbed.core.distributed import join_world
from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash
from domainbed.engine.allocator import keeping_freed_memory
from domainbed.engine.device import choose_device
from munit.precision import set_precision

Module = TypeVar("Module", bound=nn.Module)

# Compiling takes tens of seconds, which a run earns back from about this many training pixels.
# The rule reads no clock, so that a resumed run takes the same path.
_PIXELS_WORTH_COMPILING = 5e9
_CUBLAS_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def seed_everything(*parts: object) -> None:
    """Reset every global generator. Done before each step, it leaves no random state to save."""
    seed_generators(seed_hash(*parts))


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    for generator in torch.cuda.default_generators:
        generator.manual_seed(seed)


@contextmanager
def kept_generators() -> Iterator[None]:
    """Afterwards, every global generator goes on from where it was."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            undo.callback(generator.set_state, generator.get_state())
        yield


@contextmanager
def _gpu_switches(device: torch.device, eager: bool, deterministic: bool) -> Iterator[None]:
    with ExitStack() as undo:
        if deterministic and _CUBLAS_WORKSPACE not in os.environ:
            os.environ[_CUBLAS_WORKSPACE] = ":4096:8"
            undo.callback(os.environ.pop, _CUBLAS_WORKSPACE)
        undo.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch.use_deterministic_algorithms(deterministic)
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        torch.backends.cudnn.benchmark = not (eager or deterministic)
        undo.enter_context(torch.cuda.device(device))
        # A sweep's worker runs job after job, and each must find what a new process would.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        yield


@dataclass
class Runtime:
    device: torch.device
    eager: bool = False
    deterministic: bool = False
    bf16: bool = False  # on a CPU
    step_bytes: int = 0  # of GPU memory that training will need, once that has been measured

    @classmethod
    @contextmanager
    def started(cls, config: ExecutionConfig, backend: str | None = None) -> Iterator["Runtime"]:
        """Choose the device. Torch's switches, generators and warning filters are then put back."""
        if config.eager and config.bf16:
            raise UserError("--eager means float32, so it cannot go with --bf16")
        runtime = cls(choose_device(config.device), config.eager, config.deterministic, config.bf16)
        if backend == "nccl" and not runtime.on_gpu:
            raise UserError("nccl needs a GPU, and this run has none")
        with warnings.catch_warnings(), kept_generators(), ExitStack() as switches:
            if runtime.on_gpu:
                switches.enter_context(
                    _gpu_switches(runtime.device, config.eager, config.deterministic)
                )
            elif not config.eager:
                switches.enter_context(keeping_freed_memory())
            # Warm-up steps are meant to run uncaptured.
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            join_world((backend or "nccl") if runtime.on_gpu else "gloo")
            yield runtime

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def fast_gpu(self) -> bool:
        return self.on_gpu and not self.eager

    @property
    def captures(self) -> bool:
        return self.fast_gpu

    @property
    def autocast_dtype(self) -> torch.dtype | None:
        if self.fast_gpu and torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.bfloat16 if self.bf16 and not self.on_gpu else None

    def compiling_pays(self, training_pixels: float) -> bool:
        # The compiler picks kernels by timing them, so two runs could round differently.
        if not self.fast_gpu or self.deterministic or training_pixels < _PIXELS_WORTH_COMPILING:
            return False
        from torch.utils._triton import has_triton

        compilers = (os.environ.get("CC", "gcc"), "clang")
        has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
        return has_triton() and has_headers and any(map(shutil.which, compilers))

    def uses_channels_last(self, module: nn.Module) -> bool:
        """Outside algorithms call .view() on images and gradients, which that layout breaks."""
        algorithms = [part for part in module.modules() if isinstance(part, Algorithm)]
        return not self.eager and all(is_capturable(type(algorithm)) for algorithm in algorithms)

    def place(self, module: Module) -> Module:
        """Move a module to the device, in the layout and precision that are fastest there."""
        module.to(self.device)
        if self.uses_channels_last(module):
            for weights in module.parameters():
                weights.data = weights.to(memory_format=_CHANNELS_LAST.get(weights.dim())).data  # type: ignore[call-overload]
        set_precision(module, self.autocast_dtype)
        return module

    def tune(self, optimizer: torch.optim.Optimizer) -> None:
        """Fuse an optimizer's step. Call it after loading a state, which brings its own flags."""
        for group in optimizer.param_groups:
            if "fused" in group:
                group["fused"] = None if self.eager else True
            if "capturable" in group:
                group["capturable"] = self.fast_gpu
        for parameter, state in optimizer.state.items():
            for name, moment in state.items():
                if moment.dim():  # a fused kernel assumes the parameter's own layout
                    state[name] = torch.empty_like(parameter).copy_(moment)
                elif not self.eager:
                    state[name] = moment.to(parameter.device)

    def upload(self, array: np.ndarray) -> Tensor:
        """Copy to the device without waiting for the work queued there."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.on_gpu else tensor

    def inference_batch_size(self, pixels_per_image: int) -> int:
        """A GPU wants to be kept busy. A CPU wants activations that fit its caches, and yet enough
        images to pay for reading the weights."""
        if self.on_gpu:  # a captured step keeps its memory during evaluation
            is_large = torch.cuda.get_device_properties(self.device).total_memory > 20e9
            size = (128 if is_large else 32) * 224**2 // pixels_per_image
        else:
            size = max(64 * 28**2 // pixels_per_image, min(4 * 224**2 // pixels_per_image, 32))
        return min(max(size, 4), 2048)

    def spare_bytes(self) -> int:
        """The GPU's memory that is free, and that training will not need."""
        gc.collect()  # an earlier run's networks and images may be waiting for it
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0] - self.step_bytes

    def peak_memory_gb(self) -> float:
        return torch.cuda.max_memory_allocated() / 2**30 if self.on_gpu else 0.0
