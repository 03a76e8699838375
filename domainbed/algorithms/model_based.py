"""Model-Based Domain Generalization (Robey, Pappas and Hassani 2021) and its three ablations."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.algorithms.base import ERM, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.descent import minimise_sum
from domainbed.algorithms.overrides import is_overridden
from domainbed.algorithms.primal_dual import PrimalDual, Translating, divergence
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.hyperparameters import Hparam, uniform
from domainbed.networks.batch_norm import live_batch_norms

_DIVERGENCE = {"mbdg_num_translations": Hparam(1, minimum=1, maximum=64)}
# ERM's default step on PACS. A step with more activations than that is taken in pieces.
_PIXELS_AT_ONCE = 96 * 224**2


class ModelBased(Translating, ERM):
    """Cross-entropy, plus that of some translations, plus a weighted divergence from another."""

    SELECTION = "translated"
    LABELLED_TRANSLATIONS: ClassVar[int] = 0
    is_short_of_memory = False  # the run sets this if the step does not fit otherwise

    def divergence_weight(self) -> Tensor | float | None:
        return None

    def objective(self, minibatches: Minibatches) -> Terms:
        return _added(self._summands(*join(minibatches), parts=1))

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        if not self._needs_pieces(minibatches):
            return super().train_step(minibatches, unlabeled)
        recorded = []

        def losses() -> Iterator[Tensor]:
            for terms in self._summands(*join(minibatches), self._parts()):
                recorded.append({name: term.detach() for name, term in terms.items()})
                yield terms["loss"]

        minimise_sum(losses(), self.optimizer)
        return _added(recorded)

    def _compared_translations(self) -> int:
        if self.divergence_weight() is None:
            return 0
        return self.hparams.get("mbdg_num_translations", 1)

    def _needs_pieces(self, minibatches: Minibatches) -> bool:
        if is_overridden(type(self), "objective"):
            return False
        passes = 1 + self._compared_translations() + self.LABELLED_TRANSLATIONS
        pixels = sum(len(x) * math.prod(x.shape[2:]) for x, _ in minibatches)
        return self.is_short_of_memory or passes * pixels > _PIXELS_AT_ONCE

    def _parts(self) -> int:
        """Into how many to cut the batch. The divergence needs an image's passes all at once."""
        if live_batch_norms(self):  # its statistics would change
            return 1
        has_dropout = any(isinstance(part, nn.Dropout) and part.p for part in self.modules())
        if has_dropout and not self.is_short_of_memory:  # its masks would be other ones
            return 1
        return 1 + self._compared_translations()

    def _summands(self, images: Tensor, labels: Tensor, parts: int) -> Iterator[Terms]:
        """Terms that add up to the objective, and that share no activations."""
        translations = (self.translate(images) for _ in range(self._compared_translations()))
        if parts == 1:
            yield self._constrained_loss(images, labels, translations)
        else:
            chunks = [whole.chunk(parts) for whole in (images, labels, *translations)]
            for x, y, *translated in zip(*chunks, strict=True):
                terms = self._constrained_loss(x, y, translated)
                yield {name: term * (len(x) / len(images)) for name, term in terms.items()}
        for _ in range(self.LABELLED_TRANSLATIONS):
            yield {"loss": F.cross_entropy(self.predict(self.translate(images)), labels)}

    def _constrained_loss(
        self, images: Tensor, labels: Tensor, translations: Iterable[Tensor]
    ) -> Terms:
        logits = self.predict(images)
        loss = F.cross_entropy(logits, labels)
        if (weight := self.divergence_weight()) is None:
            return {"loss": loss}
        distance = torch.stack([divergence(logits, self.predict(x)) for x in translations]).sum()
        return {"loss": loss + weight * distance, "dist_reg": distance}


def _added(summands: Iterable[Terms]) -> Terms:
    total: Terms = {}
    for terms in summands:
        total |= {
            name: total[name] + term if name in total else term for name, term in terms.items()
        }
    return total


@register
@capturable
@distributable
class MBDG(PrimalDual, ModelBased):
    """Primal-dual: the weight rises while the divergence exceeds gamma, and falls otherwise."""

    HPARAMS: ClassVar = _DIVERGENCE

    def divergence_weight(self) -> Tensor:
        return self.dual_var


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
