"""What every translator offers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from domainbed.core.code_digest import code_digest
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.plugins import is_outside, qualified_name
from domainbed.hyperparameters import Hparam, Hparams
from domainbed.translators.randomness import Randomness, StepRandomness

KINDS: dict[str, type["Translator"]] = {}
NO_IMAGES = "needs no training"


@dataclass(frozen=True)
class Context:
    """What a run tells a translator that it builds."""

    hparams: Hparams
    input_shape: tuple[int, ...]  # the channels, and then two or three sides
    holds_pixels: bool = True  # values are in [0, 1]; those of scans are not
    # So many images of the training domains' in-splits, the same at every call.
    training_images: Callable[[int], Tensor] | None = None
    munit: "Translator | None" = None  # the run finds or trains it


class Translator(nn.Module):
    """Maps [image, channel, *sides] to the same shape. All its randomness comes from `draw`."""

    NAME: ClassVar[str]
    HPARAMS: ClassVar[dict[str, Hparam]] = {}
    SPATIAL_DIMS: ClassVar[tuple[int, ...]] = (2,)
    NEEDS_PIXELS: ClassVar[bool] = True

    num_draws = 0  # random numbers for each image
    is_capturable = True  # it reads no tensor on the host, and makes no choice there
    is_per_image = True  # an image's translation depends only on that image and its draws
    provenance = NO_IMAGES  # in words, the images that it has taken something from

    def __init_subclass__(cls) -> None:
        if "NAME" in vars(cls) and not is_outside(cls):
            KINDS[cls.NAME] = cls

    def __init__(self, settings: Hparams | None = None) -> None:
        """`settings` holds the values of its `HPARAMS`."""
        super().__init__()
        self.settings = settings or {}

    @classmethod
    def build(cls, context: Context) -> Self:
        return cls(cls.settings_in(context))

    @classmethod
    def settings_in(cls, context: Context) -> Hparams:
        return {name: context.hparams.get(name, own.default) for name, own in cls.HPARAMS.items()}

    @classmethod
    def check_fits(cls, context: Context) -> None:
        name = getattr(cls, "NAME", cls.__name__)
        is_image = len(context.input_shape) - 1 in cls.SPATIAL_DIMS
        if not is_image or (cls.NEEDS_PIXELS and not context.holds_pixels):
            raise UserError(f"the translator {name} cannot take this dataset's inputs")
        # Ours leave [0, 1] unless they were made for pixels. The user's may serve both.
        if context.holds_pixels and not cls.NEEDS_PIXELS and not is_outside(cls):
            raise UserError(f"the translator {name} is for scans; for images, try randconv")

    def draw(self, count: int, random: Randomness) -> Tensor:
        """[count, num_draws]: by default uniform in [0, 1)."""
        return random.uniform(count, self.num_draws)

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        raise NotImplementedError

    def warp(self, maps: Tensor, draws: Tensor) -> Tensor:
        """Move per-pixel maps, such as predictions, as `forward` moves the pixels."""
        return maps

    def translate(self, images: Tensor, draws: Tensor | None = None) -> Tensor:
        """For a training step: in fresh styles, which are the same in one process as in several."""
        if draws is None:
            draws = self.draw(len(images), StepRandomness(images.device))
        if self.is_per_image:
            return self(images, draws)
        return world().share(self(world().gather(images), world().gather(draws)))

    def modules_to_compile(self) -> list[nn.Module]:
        return []

    def recipe(self) -> Any:
        """Plain values that decide what it does, apart from the images that it took from."""
        kind = type(self)
        if is_outside(kind):
            return {"name": qualified_name(kind), "code": code_digest(kind), **self.settings}
        return {"name": self.NAME, **self.settings}

    def images_digest(self) -> str | None:
        """Stands for whatever it took from a trial's images. None if it took nothing."""
        return code_digest(self) if is_outside(type(self)) else None  # all that it holds
