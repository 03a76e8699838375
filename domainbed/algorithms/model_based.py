"""Model-Based Domain Generalization (Robey, Pappas and Hassani 2021) and its three ablations."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.algorithms.base import ERM, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, Hparams, uniform

_DIVERGENCE = {"mbdg_num_translations": Hparam(1, minimum=1)}


def divergence(logits: Tensor, translated_logits: Tensor) -> Tensor:
    """Mean KL(prediction || translated prediction), with gradients through both."""
    log_p, log_q = logits.log_softmax(1), translated_logits.log_softmax(1)
    return F.kl_div(log_q, log_p, reduction="batchmean", log_target=True)


class ModelBased(ERM):
    """Cross-entropy, plus that of some translations, plus a weighted divergence from another."""

    SELECTION = "translated"
    LABELLED_TRANSLATIONS: ClassVar[int] = 0
    _translate: Callable[[Tensor], Tensor] | None = None

    def use_translator(self, translate: Callable[[Tensor], Tensor]) -> None:
        """`translate` maps network inputs to network inputs, in a fresh style at every call."""
        # Past Module.__setattr__, which would put a frozen module into every checkpoint.
        vars(self)["_translate"] = translate

    def divergence_weight(self) -> Tensor | float | None:
        return None

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        logits = self.predict(images)
        loss = F.cross_entropy(logits, labels)
        terms = {}
        if (weight := self.divergence_weight()) is not None:
            distances = [
                divergence(logits, self._predict_translated(images))
                for _ in range(self.hparams.get("mbdg_num_translations", 1))
            ]
            terms["dist_reg"] = torch.stack(distances).sum()
            loss = loss + weight * terms["dist_reg"]
        for _ in range(self.LABELLED_TRANSLATIONS):
            loss = loss + F.cross_entropy(self._predict_translated(images), labels)
        return {"loss": loss, **terms}

    def _predict_translated(self, images: Tensor) -> Tensor:
        if self._translate is None:
            raise UserError(f"call use_translator() before training {type(self).__name__}")
        with torch.no_grad():
            translated = self._translate(images)
        return self.predict(translated)


@register
@capturable
@distributable
class MBDG(ModelBased):
    """Primal-dual: the weight rises while the divergence exceeds gamma, and falls otherwise."""

    HPARAMS: ClassVar = _DIVERGENCE | {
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

    def divergence_weight(self) -> Tensor:
        return self.dual_var

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        terms = super().train_step(minibatches, unlabeled)
        violation = world().mean(terms["dist_reg"].detach()) - self.hparams["mbdg_gamma"]
        self.dual_var.add_(violation, alpha=self.hparams["mbdg_dual_step_size"]).clamp_(min=0)
        return {**terms, "dual_var": self.dual_var.clone()}


@register
@capturable
@distributable
class MBDG_Reg(ModelBased):
    """The divergence as a regulariser of fixed weight."""

    HPARAMS: ClassVar = _DIVERGENCE | {"mbdg_lam_dist": Hparam(1.0, uniform(0.5, 10))}

    def divergence_weight(self) -> float:
        return self.hparams["mbdg_lam_dist"]


@register
@capturable
@distributable
class MBDG_DA(MBDG):
    """MBDG, plus the cross-entropy of a second translation."""

    LABELLED_TRANSLATIONS = 1


@register
@capturable
@distributable
class MBDA(ModelBased):
    """Translation as data augmentation, with no divergence."""

    LABELLED_TRANSLATIONS = 3
