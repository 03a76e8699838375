"""Invariant risk minimisation, and the information bottleneck that complements it."""

from typing import ClassVar

import torch
from torch import Tensor

from domainbed.algorithms.base import Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches, one_hot
from domainbed.algorithms.overrides import is_overridden
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Annealed
from domainbed.hyperparameters import Hparam, power


def _slopes(logits: Tensor, labels: Tensor) -> Tensor:
    """Of each item's loss, in a scale on the logits."""
    errors = logits.softmax(1) - one_hot(labels, logits.shape[1])
    return (errors * logits).sum(1)


def _unbiased_square_of_mean(values: Tensor) -> Tensor:
    return values[::2].mean() * values[1::2].mean()


@register
@capturable
@distributable
class IRM(Annealed):
    """One classifier should be the best in every domain (Arjovsky et al. 2019)."""

    HPARAMS: ClassVar = {
        "irm_lambda": Hparam(100.0, power(10, -1, 5)),
        "irm_penalty_anneal_iters": Hparam(500, power(10, 0, 4)),
    }
    SWITCHES = ("irm_penalty_anneal_iters",)
    MIN_BATCH_SIZE = 2

    @staticmethod
    def _irm_penalty(logits: Tensor, y: Tensor) -> Tensor:
        """One domain's, under DomainBed's name: the squared slope of its risk."""
        return _unbiased_square_of_mean(_slopes(logits, y))

    def invariance_penalty(self, batch: DomainBatch) -> Tensor:
        if is_overridden(type(self), "_irm_penalty"):
            logits, labels = batch.by_domain(batch.logits), batch.by_domain(batch.labels)
            return torch.stack(list(map(self._irm_penalty, logits, labels))).mean()
        slopes = batch.by_domain(_slopes(batch.logits, batch.labels))
        return torch.stack(list(map(_unbiased_square_of_mean, slopes))).mean()

    def irm_weight(self) -> float:
        return self.hparams["irm_lambda"] if self.has_reached("irm_penalty_anneal_iters") else 1

    def objective(self, minibatches: Minibatches) -> Terms:
        batch = self.forward_domains(minibatches)
        nll, penalty = batch.risks.mean(), self.invariance_penalty(batch)
        return {"loss": nll + self.irm_weight() * penalty, "nll": nll, "penalty": penalty}


@register
@capturable
@distributable
class IB_ERM(Annealed):
    """Penalises the variance of the features within each domain (Ahuja et al. 2021)."""

    HPARAMS: ClassVar = {
        "ib_lambda": Hparam(100.0, power(10, -1, 5)),
        "ib_penalty_anneal_iters": Hparam(500, power(10, 0, 4)),
    }
    SWITCHES = ("ib_penalty_anneal_iters",)
    MIN_BATCH_SIZE = 2

    def terms_before_bottleneck(self, batch: DomainBatch) -> Terms:
        return {"loss": batch.risks.mean()}

    def objective(self, minibatches: Minibatches) -> Terms:
        batch = self.forward_domains(minibatches)
        terms = self.terms_before_bottleneck(batch)
        variance = torch.stack([part.var(0) for part in batch.by_domain(batch.features)]).mean()
        weight = self.hparams["ib_lambda"] if self.has_reached("ib_penalty_anneal_iters") else 0
        loss = terms["loss"] + weight * variance
        return terms | {"loss": loss, "nll": loss, "IB_penalty": variance}  # DomainBed's `nll`


@register
@capturable
@distributable
class IB_IRM(IB_ERM, IRM):
    SWITCHES = (*IRM.SWITCHES, *IB_ERM.SWITCHES)  # type: ignore[assignment]

    def terms_before_bottleneck(self, batch: DomainBatch) -> Terms:
        penalty = self.invariance_penalty(batch)
        return {"loss": batch.risks.mean() + self.irm_weight() * penalty, "IRM_penalty": penalty}
