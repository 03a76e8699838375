"""Low-rank adaptation (Hu et al. 2021): a frozen weight W is used as W + BA."""

import re

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from domainbed.core.errors import UserError

_IN_ATTENTION = re.compile(r"attn|attention")


class _LowRankChange(nn.Module):
    """It changes the weight and not the layer's output, since some backbones read the weight."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        bound = layer.in_features**-0.5
        self.a = nn.Parameter(torch.empty(rank, layer.in_features).uniform_(-bound, bound))
        self.b = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.b @ self.a


def add_lora(network: nn.Module, rank: int, backbone: str) -> None:
    """Freeze the network, and give each projection of its attention layers a change to learn."""
    projections = [
        layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear) and _IN_ATTENTION.search(name)
    ]
    if not projections:
        raise no_attention(backbone)
    if rank > (width := max(layer.in_features for layer in projections)):
        raise UserError(f"lora_rank must be at most {width}, the width of {backbone}'s attention")
    network.requires_grad_(False)
    for layer in projections:
        register_parametrization(layer, "weight", _LowRankChange(layer, rank))


def no_attention(backbone: str) -> UserError:
    return UserError(f"lora_rank needs a backbone with attention layers, and {backbone} has none")
