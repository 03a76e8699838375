"""Stain-colour jitter (Tellez et al. 2018): scale and shift each stain's density."""

import torch
from torch import Tensor, nn

from domainbed.core.distributed import world

# Optical densities in red, green and blue (Ruifrok and Johnston 2001).
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)


class StainJitter(nn.Module):
    mix: Tensor
    unmix: Tensor

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength
        self.register_buffer("mix", torch.tensor([HAEMATOXYLIN, EOSIN, DAB]))
        self.register_buffer("unmix", self.mix.inverse())

    def forward(self, pixels: Tensor) -> Tensor:
        draws = world().rand(len(pixels), 2, 1, 1, 3, device=pixels.device)
        scale, shift = (self.strength * (2 * draws - 1)).unbind(1)
        stains = -pixels.movedim(1, 3).clamp(min=1 / 255).log() @ self.unmix
        return (-(stains * (1 + scale) + shift) @ self.mix).exp().clamp(max=1).movedim(3, 1)
