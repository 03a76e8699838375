"""Batch norm over the global batch, on any device and in any network."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from domainbed.core.distributed import world


def live_batch_norms(module: nn.Module) -> list[nn.Module]:
    kinds = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
    return [part for part in module.modules() if isinstance(part, kinds) and part.training]


def synchronise_batch_norm(module: nn.Module) -> None:
    """The function is intercepted, and not the class replaced, because timm subclasses it."""
    for norm in live_batch_norms(module):
        vars(norm)["forward"] = _synchronised(norm.forward)


def _synchronised(forward: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def call(features: Tensor) -> Tensor:
        with _GlobalStatistics():
            return forward(features)

    return call


class _GlobalStatistics(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.batch_norm and kwargs["training"]:
            return _batch_norm(*args, **kwargs)
        return function(*args, **kwargs)


def _batch_norm(
    features: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    values = features.to(torch.get_default_dtype())
    variance, mean = torch.var_mean(values, [0, *range(2, values.dim())], correction=0)
    # One exchange for both moments; in float64, because their difference cancels.
    moments = torch.stack([mean.double(), variance.double() + mean.double().square()])
    global_mean, global_square = world().mean(moments)
    mean, variance = global_mean.to(values), (global_square - global_mean.square()).to(values)
    if running_mean is not None and running_var is not None:
        count = world().size * values.numel() // values.shape[1]
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    shape = (-1, *[1] * (values.dim() - 2))
    return torch.addcmul(shift.view(shape), values, scale.view(shape)).to(features.dtype)
