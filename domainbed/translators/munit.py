"""A trained MUNIT generator (Huang et al. 2018), which redraws an image in a random style."""

from typing import Any, Self

from torch import Tensor, nn

import munit
from domainbed.translators.base import Context, Translator
from domainbed.translators.randomness import Randomness


class Munit(Translator):
    NAME = "munit"

    def __init__(self, generator: munit.Translator, source: str, report: dict[str, Any]) -> None:
        """`source` is the same for the default translators of all trials."""
        super().__init__()
        self.generator, self.report, self._source = generator, report, source
        self.num_draws, self.provenance = generator.style_dim, report["provenance"]

    @classmethod
    def build(cls, context: Context) -> Self:
        assert isinstance(context.munit, cls)
        return context.munit

    def draw(self, count: int, random: Randomness) -> Tensor:
        return random.normal(count, self.num_draws)

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        return self.generator.at_same_size(images, draws)

    def modules_to_compile(self) -> list[nn.Module]:
        return [self.generator.network]

    def recipe(self) -> Any:
        return self._source

    def images_digest(self) -> str:
        return self.report["fingerprint"]
