"""Making the features of different groups of images look alike."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from domainbed.algorithms import draws
from domainbed.algorithms.base import ERM, PENALTY, Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches
from domainbed.algorithms.distances import Matching, consecutive_groups
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.hyperparameters import Hparam, power


class Aligning(Matching, ERM):
    """Cross-entropy, plus the distance between the domains' features, unlabelled ones included."""

    HPARAMS: ClassVar = {"mmd_gamma": Hparam(1.0, power(10, -1, 1))}
    CAN_ADAPT = True
    MIN_BATCH_SIZE = 2

    def penalty(self, batch: DomainBatch) -> Tensor:
        sizes = [*batch.sizes, *map(len, batch.target_features)]
        membership = consecutive_groups(sizes, batch.labels.device)
        return self.distance(torch.cat([batch.features, *batch.target_features]), membership)

    def objective(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] = ()) -> Terms:
        batch = self.forward_domains(minibatches, unlabeled)
        loss, penalty = batch.risks.mean(), self.penalty(batch)
        return {"loss": loss, "penalty": penalty, PENALTY: self.hparams["mmd_gamma"] * penalty}


@register
@capturable
@distributable
class CORAL(Aligning):
    """Matches means and covariances (Sun and Saenko 2016)."""

    KERNELS = 0


@register
@capturable
@distributable
class MMD(Aligning):
    """Matches kernel embeddings (Li, Pan, Wang and Kot 2018)."""


class CausIRL(Aligning):
    """Aligns two random mixtures of the domains (Chevalley et al. 2022)."""

    CAN_ADAPT = False

    def penalty(self, batch: DomainBatch) -> Tensor:
        device = batch.labels.device
        is_head = torch.cat(
            [torch.arange(n, device=device) < draws.positions(1, n, device) for n in batch.sizes]
        )
        membership = torch.stack([is_head, ~is_head]).to(batch.features.dtype)
        return self.distance(batch.features, membership) * (membership.sum(1).amin() > 1)


@register
@capturable
@distributable
class CausIRL_CORAL(CausIRL):
    """Matches the mixtures' means and covariances."""

    KERNELS = 0


@register
@capturable
@distributable
class CausIRL_MMD(CausIRL):
    """Matches the mixtures' kernel embeddings."""
