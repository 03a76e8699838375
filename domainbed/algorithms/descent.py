"""Taking an optimizer step. Schedules are tensors, because a replayed graph freezes numbers."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adadelta, Adam, AdamW, Optimizer

from domainbed.core.distributed import world
from domainbed.hyperparameters import Hparam, Hparams, one_of, power

OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "adam": Adam,
    "adamw": AdamW,
    "sgd": SGD,
    "adadelta": Adadelta,
}
_SCHEDULE = {
    "lr_schedule": Hparam("constant", form=one_of("constant", "cosine")),
    "warmup_steps": Hparam(0),
}


def optimisation_hparams(small_images: bool) -> dict[str, Hparam]:
    """DomainBed's two search spaces, and the schedule."""
    if small_images:
        return _SCHEDULE | {
            "lr": Hparam(1e-3, power(10, -4.5, -2.5), above=0),
            "weight_decay": Hparam(0.0),
            "batch_size": Hparam(64, power(2, 3, 9), minimum=1),
        }
    return _SCHEDULE | {
        "lr": Hparam(5e-5, power(10, -5, -3.5), above=0),
        "weight_decay": Hparam(0.0, power(10, -6, -2)),
        "batch_size": Hparam(32, power(2, 3, 5.5), minimum=1),
    }


def make_optimizer(
    parameters: Iterable[Tensor],
    hparams: Hparams,
    betas: tuple[float, float] = (0.9, 0.999),
    **overrides: Any,
) -> Optimizer:
    """`overrides` replace the hyperparameters `optimizer`, `lr`, `weight_decay` or `momentum`."""
    settings = {"optimizer": "adam"} | hparams | overrides
    options = {"lr": settings["lr"], "weight_decay": settings["weight_decay"]}
    if settings["optimizer"] in ("adam", "adamw"):
        options["betas"] = betas
    elif settings["optimizer"] == "sgd":
        options["momentum"] = settings["momentum"]
    return OPTIMIZERS[settings["optimizer"]](parameters, **options)


def optimizers_of(algorithm: object) -> list[Optimizer]:
    return [value for value in vars(algorithm).values() if isinstance(value, Optimizer)]


def trained_by(optimizer: Optimizer) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]


def minimise(loss: Tensor, optimizer: Optimizer, decay: Tensor | None = None) -> None:
    """Only this optimizer's parameters get gradients: their mean over all processes."""
    if decay is not None:
        scale_learning_rates(optimizer, decay)
    minimise_sum([loss], optimizer)


def minimise_sum(losses: Iterable[Tensor], optimizer: Optimizer) -> None:
    """One step on the sum. Losses that are made one by one are never in memory together."""
    trained = trained_by(optimizer)
    optimizer.zero_grad()
    for loss in losses:
        loss.backward(inputs=trained)
    world().average_in_place([p.grad for p in trained if p.grad is not None])
    optimizer.step()


def gradients_of(loss: Tensor, optimizer: Optimizer, create_graph: bool = False) -> list[Tensor]:
    """For the parameters that the optimizer trains, averaged over all processes."""
    gradients = torch.autograd.grad(
        loss, trained_by(optimizer), create_graph=create_graph, materialize_grads=True
    )
    return world().means(gradients)


def apply_gradients(gradients: Iterable[Tensor], optimizer: Optimizer) -> None:
    for parameter, gradient in zip(trained_by(optimizer), gradients, strict=True):
        # A fused optimizer assumes the parameter's own layout.
        parameter.grad = torch.empty_like(parameter).copy_(gradient)
    optimizer.step()


def restart(optimizer: Optimizer, lr: float) -> None:
    """Forget all moments, as a new optimizer would."""
    optimizer.state.clear()
    for group in optimizer.param_groups:
        group["initial_lr"] = lr
        _set_rate(group, 1)


def floating_state(module: nn.Module) -> list[Tensor]:
    """Weights and running statistics, outside autograd: changing these changes the module."""
    tensors = (*module.parameters(), *module.buffers())
    return [tensor.detach() for tensor in tensors if tensor.is_floating_point()]


def scale_learning_rates(optimizer: Optimizer, factor: Tensor) -> None:
    """Relative to the initial rates, and on top of the run's schedule."""
    for group in optimizer.param_groups:
        _set_rate(group, factor)


def follow_schedule(optimizer: Optimizer, factor: Tensor | float) -> None:
    """The loop calls this before each step of a run that has a schedule."""
    for group in optimizer.param_groups:
        group["schedule"] = factor
        _set_rate(group, 1)


def _set_rate(group: dict[str, Any], factor: Tensor | float) -> None:
    rate = group.setdefault("initial_lr", group["lr"]) * factor
    if "schedule" in group:
        rate = rate * group["schedule"]
    # A plain optimizer would wait for a rate on the GPU once for each parameter.
    takes_tensors = group.get("fused") or group.get("capturable")
    if isinstance(rate, Tensor) and not (rate.is_cpu or takes_tensors):
        rate = rate.item()
    group["lr"] = rate


def cosine_decay(step: Tensor, total_steps: int) -> Tensor:
    return (1 + torch.cos(step * (math.pi / total_steps))) / 2


def stepwise_decay(step: Tensor, factor: float, every: int) -> Tensor:
    decays_so_far = (step // every).float()
    return torch.full_like(decays_so_far, factor) ** decays_so_far
