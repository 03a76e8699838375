"""MBDG's constraint and its dual variable, for a classifier or a segmenter to mix in."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.algorithms.base import Algorithm, Terms
from domainbed.algorithms.batch import Minibatches
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, Hparams, uniform


def divergence(logits: Tensor, translated_logits: Tensor) -> Tensor:
    """KL(prediction || translated prediction), averaged over items and, if any, their voxels."""
    log_p, log_q = logits.log_softmax(1), translated_logits.log_softmax(1)
    predictions = logits.numel() // logits.shape[1]
    return F.kl_div(log_q, log_p, reduction="sum", log_target=True) / predictions


class Translating(Algorithm):
    """An algorithm that is given a function G, which changes an input's domain."""

    _translator: Callable[[Tensor], Tensor] | None = None

    def use_translator(self, translate: Callable[[Tensor], Tensor]) -> None:
        """`translate` maps network inputs to network inputs, in a fresh style at every call."""
        # Wrapped, or a G that is a module would become a part of this one, and of its checkpoints.
        self._translator = partial(translate)

    @torch.no_grad()
    def translate(self, inputs: Tensor) -> Tensor:
        if self._translator is None:
            raise UserError(f"call use_translator() before training {type(self).__name__}")
        return self._translator(inputs)


class PrimalDual(Algorithm):
    """Holds `dual_var`, the weight of a divergence that is to stay below gamma."""

    HPARAMS: ClassVar = {
        "mbdg_dual_init": Hparam(1.0),
        "mbdg_dual_step_size": Hparam(0.05, uniform(0.001, 0.1)),
        "mbdg_gamma": Hparam(0.025, uniform(0.0001, 0.01)),
    }
    dual_var: Tensor

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.register_buffer("dual_var", torch.tensor(float(hparams.get("mbdg_dual_init", 1))))

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        terms = super().train_step(minibatches, unlabeled)
        return {**terms, "dual_var": self.dual_step(terms["dist_reg"])}

    def dual_step(self, distance: Tensor) -> Tensor:
        """Raise the weight if the distance exceeds gamma, or else lower it. Returns a copy."""
        violation = world().mean(distance.detach()) - self.hparams["mbdg_gamma"]
        self.dual_var.add_(violation, alpha=self.hparams["mbdg_dual_step_size"]).clamp_(min=0)
        return self.dual_var.clone()
