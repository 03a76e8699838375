"""Choosing the device, and saying why a GPU cannot be used."""

import os
import re
import shutil
import warnings

import torch

from domainbed.core.errors import UserError

CPU = torch.device("cpu")


def choose_device(requested: str | None = None) -> torch.device:
    """`cpu`, `cuda` or `cuda:N`. By default, a GPU if there is one that works."""
    if requested == "cpu":
        return CPU
    is_automatic = requested in (None, "auto")
    index = _gpu_index("cuda" if is_automatic else str(requested))
    if torch.cuda.is_available():
        problem = _why_kernels_fail(index)
        if problem is None:
            return torch.device("cuda", index)
        is_automatic = is_automatic and not _is_one_of_several()  # the others may be on GPUs
    elif is_automatic and not _has_nvidia_driver():
        return CPU
    else:
        problem = _why_cuda_is_missing()
    if not is_automatic:
        raise UserError(f"cannot use cuda:{index}: {problem}")
    print(f"Using the CPU, because the GPU cannot be used: {problem}")
    return CPU


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def _is_one_of_several() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def _gpu_index(requested: str) -> int:
    if requested == "cuda":
        return int(os.environ.get("LOCAL_RANK", 0))
    if not re.fullmatch(r"cuda:[0-9]{1,4}", requested):
        raise UserError(f"the device must be cpu, cuda or cuda:N, not {requested!r}")
    if _is_one_of_several():
        raise UserError("under torchrun each process takes its own GPU; give the device as cuda")
    return int(requested.removeprefix("cuda:"))


def _has_nvidia_driver() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and shutil.which("nvidia-smi") is not None


def _why_cuda_is_missing() -> str:
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    try:
        torch.cuda.init()
    except RuntimeError as error:  # it names the cause, such as too old a driver
        return first_line(error)
    return "torch finds no GPU"


def _why_kernels_fail(index: int) -> str | None:
    """CUDA counts as available even on a card that this build of torch has no kernels for."""
    if index >= (count := torch.cuda.device_count()):
        if _is_one_of_several():
            return f"there are more processes on this node than its {count} GPU(s)"
        return f"this machine has {count} GPU(s), numbered from 0"
    try:
        with warnings.catch_warnings(action="ignore"):
            _run_a_kernel(index)
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            return first_line(error)
        major, minor = torch.cuda.get_device_capability(index)
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)} "
            f"(sm_{major}{minor}); install a build that has, from pytorch.org"
        )
    return None


def _run_a_kernel(index: int) -> None:
    torch.ones(1, device=torch.device("cuda", index)).item()


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
