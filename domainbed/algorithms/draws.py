"""Random draws on the device, which a replayed graph makes afresh and all processes share."""

import torch
from torch import Tensor
from torch.distributions import Beta


def uniform(*shape: int, device: torch.device) -> Tensor:
    return torch.rand(shape, device=device)


def permutation(count: int, device: torch.device) -> Tensor:
    return torch.rand(count, device=device).argsort()


def positions(count: int, limit: int, device: torch.device) -> Tensor:
    return torch.randint(limit, (count,), device=device)


def symmetric_beta(count: int, alpha: float, device: torch.device) -> Tensor:
    concentration = torch.full((count,), alpha, device=device)
    return Beta(concentration, concentration, validate_args=False).sample()


def classmates(labels: Tensor) -> Tensor:
    """A permutation of the items that keeps each one within its class."""
    in_order = labels.argsort(stable=True)
    shuffled = (labels + torch.rand(len(labels), device=labels.device) / 2).argsort()
    return shuffled[in_order.argsort()]
