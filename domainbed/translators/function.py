"""The user's own function, from a batch of images to another."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from domainbed.core.catalog import PROVENANCE_UNKNOWN
from domainbed.core.code_digest import code_digest
from domainbed.core.errors import UserError
from domainbed.core.plugins import qualified_name
from domainbed.translators.base import Translator


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(getattr(function, "forward", function)).bind(None)
    except TypeError:
        return False
    except ValueError:  # a function that is written in C may not say
        pass
    return True


class Function(Translator):
    """It draws from the global generators, which are seeded before it is called."""

    is_per_image = False

    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.name = qualified_name(function)
        if isinstance(function, type) or not callable(function):
            raise UserError(f"the translator {self.name} must be a function, or an object to call")
        if isinstance(function, Translator):
            raise UserError(f"give the translator {self.name} as its class, which the run builds")
        if not _takes_one_argument(function):
            raise UserError(f"the translator {self.name} must take one argument: a batch of images")
        self._code = code_digest(function)
        self.is_capturable = getattr(function, "is_capturable", False)
        if isinstance(function, nn.Module):  # the run moves its copy to the device
            function = copy.deepcopy(function)
            if any(True for _ in function.parameters()):
                self.provenance = PROVENANCE_UNKNOWN
        self.function = function

    def forward(self, images: Tensor, draws: Tensor) -> Tensor:
        # A contiguous copy, which it may change in place or call .view() on.
        translated = self.function(images.contiguous().clone())
        if not isinstance(translated, Tensor) or not translated.is_floating_point():
            kind = getattr(translated, "dtype", type(translated).__name__)
            raise UserError(f"the translator {self.name} must return a float tensor, not {kind}")
        if translated.shape != images.shape:
            raise UserError(
                f"the translator {self.name} turns the shape {tuple(images.shape)} into "
                f"{tuple(translated.shape)}; it must keep it"
            )
        return translated.to(images)

    def recipe(self) -> Any:
        return {"name": self.name, "code": self._code}
