"""Mixed precision, as a setting that a module can hold."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn


def autocast(beside: Tensor, dtype: torch.dtype | None) -> AbstractContextManager[object]:
    """Compute in `dtype` on that tensor's device; None leaves everything as it is.

    Casts of weights are not cached: a cached one would outlive an optimizer step or a capture.
    """
    if dtype is None:
        return nullcontext()
    return torch.autocast(beside.device.type, dtype, cache_enabled=False)


class MixedPrecision(nn.Module):
    """A module that computes under `autocast(x, self.autocast_dtype)`."""

    autocast_dtype: torch.dtype | None = None


def set_precision(module: nn.Module, dtype: torch.dtype | None) -> None:
    """For every part of the module that can compute in low precision."""
    for part in module.modules():
        if isinstance(part, MixedPrecision):
            part.autocast_dtype = dtype


def in_format_of(given: Tensor, result: Tensor) -> Tensor:
    """Undoes CUDA's group norm, which returns channels-first float32 whatever it was given."""
    if given.is_contiguous():
        return result.to(given.dtype)
    layout = torch.channels_last if given.dim() == 4 else torch.channels_last_3d
    return result.to(given.dtype, memory_format=layout)  # type: ignore[call-overload]
