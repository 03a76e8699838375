"""Several translators, of which each image gets one at random."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from domainbed.core.catalog import PROVENANCE_UNKNOWN
from domainbed.translators.base import NO_IMAGES, Translator
from domainbed.translators.randomness import Randomness


class Mixture(Translator):
    def __init__(self, parts: Sequence[Translator]) -> None:
        super().__init__()
        self.parts = list(parts)
        self._registered = nn.ModuleList(parts)
        self.num_draws = 1 + sum(part.num_draws for part in parts)
        self.is_capturable = all(part.is_capturable for part in parts)
        self.is_per_image = all(part.is_per_image for part in parts)
        sources = sorted({part.provenance for part in parts} - {NO_IMAGES})
        if sources:
            is_unknown = PROVENANCE_UNKNOWN in sources
            self.provenance = PROVENANCE_UNKNOWN if is_unknown else "; ".join(sources)

    def draw(self, count: int, random: Randomness) -> Tensor:
        choices = random.uniform(count, 1)
        return torch.cat([choices, *(part.draw(count, random) for part in self.parts)], dim=1)

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        return self._choose(self.parts, images, draws)

    def warp(self, maps: Tensor, draws: Tensor) -> Tensor:
        return self._choose([part.warp for part in self.parts], maps, draws)

    def _choose(
        self, functions: Sequence[Callable[..., Tensor]], inputs: Tensor, draws: Tensor
    ) -> Tensor:
        """Every part meets every image, since a replayed graph cannot choose on the host."""
        choices, *own_draws = draws.split([1, *(part.num_draws for part in self.parts)], dim=1)
        chosen = (choices * len(self.parts)).floor().view(-1, *[1] * (inputs.dim() - 1))
        result = inputs
        for index, (function, own) in enumerate(zip(functions, own_draws, strict=True)):
            result = torch.where(chosen == index, function(inputs, own), result)
        return result

    def modules_to_compile(self) -> list[nn.Module]:
        return [module for part in self.parts for module in part.modules_to_compile()]

    def recipe(self) -> Any:
        return [part.recipe() for part in self.parts]

    def images_digest(self) -> str | None:
        return " ".join(filter(None, (part.images_digest() for part in self.parts))) or None
