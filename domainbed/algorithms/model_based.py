"""Model-Based Domain Generalization (Robey, Pappas and Hassani 2021) and its three ablations."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.algorithms.base import ERM, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.primal_dual import PrimalDual, Translating, divergence
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.hyperparameters import Hparam, uniform

_DIVERGENCE = {"mbdg_num_translations": Hparam(1, minimum=1)}


class ModelBased(Translating, ERM):
    """Cross-entropy, plus that of some translations, plus a weighted divergence from another."""

    SELECTION = "translated"
    LABELLED_TRANSLATIONS: ClassVar[int] = 0

    def divergence_weight(self) -> Tensor | float | None:
        return None

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        logits = self.predict(images)
        loss = F.cross_entropy(logits, labels)
        terms = {}
        if (weight := self.divergence_weight()) is not None:
            distances = [
                divergence(logits, self.predict(self.translate(images)))
                for _ in range(self.hparams.get("mbdg_num_translations", 1))
            ]
            terms["dist_reg"] = torch.stack(distances).sum()
            loss = loss + weight * terms["dist_reg"]
        for _ in range(self.LABELLED_TRANSLATIONS):
            loss = loss + F.cross_entropy(self.predict(self.translate(images)), labels)
        return {"loss": loss, **terms}


@register
@capturable
@distributable
class MBDG(PrimalDual, ModelBased):
    """Primal-dual: the weight rises while the divergence exceeds gamma, and falls otherwise."""

    HPARAMS: ClassVar = _DIVERGENCE

    def divergence_weight(self) -> Tensor:
        return self.dual_var

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        terms = super().train_step(minibatches, unlabeled)
        return {**terms, "dual_var": self.dual_step(terms["dist_reg"])}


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
