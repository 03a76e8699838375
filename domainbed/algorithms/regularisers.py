"""Regularisers that change the inputs, the features or the logits of plain training."""

import math
from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.algorithms import draws
from domainbed.algorithms.base import ERM, PENALTY, Terms
from domainbed.algorithms.batch import Minibatches, join, one_hot, stack
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.core.distributed import world
from domainbed.hyperparameters import Hparam, Hparams, power, uniform


@register
@capturable
@distributable
class Mixup(ERM):
    """Trains on blends of each domain with the next, in a random ring (Yan et al. 2020)."""

    HPARAMS: ClassVar = {"mixup_alpha": Hparam(0.2, power(10, -1, 1), above=0)}

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = stack(minibatches)
        ring = draws.permutation(len(images), images.device)
        following = ring.roll(-1)
        shares = draws.symmetric_beta(len(ring), self.hparams["mixup_alpha"], images.device)
        blends = images[following].lerp(images[ring], shares.view(-1, *[1] * (images.dim() - 1)))
        logits = self.predict(blends.flatten(0, 1))
        own, others = (
            F.cross_entropy(logits, labels[order].flatten(), reduction="none").view_as(labels)
            for order in (ring, following)
        )
        return {"loss": others.lerp(own, shares[:, None]).mean()}


@register
@capturable
@distributable
class SD(ERM):
    """Spectral decoupling: penalises the size of the logits (Pezeshki et al. 2021)."""

    HPARAMS: ClassVar = {"sd_reg": Hparam(0.1, power(10, -5, -1))}

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        logits = self.predict(images)
        loss, penalty = F.cross_entropy(logits, labels), logits.square().mean()
        return {"loss": loss, "penalty": penalty, PENALTY: self.hparams["sd_reg"] * penalty}


def _among_largest(values: Tensor, share: float) -> Tensor:
    """Along the last axis: at or above the interpolated quantile 1 - share."""
    rank = math.ceil((values.shape[-1] - 1) * (1 - share) - 1e-9)
    return values >= values.sort().values[..., rank, None]


@register
@capturable
@distributable
class RSC(ERM):
    """Mutes the most decisive features of the items that lean on them (Huang et al. 2020)."""

    HPARAMS: ClassVar = {
        "rsc_f_drop_factor": Hparam(1 / 3, uniform(0, 0.5), below=1),
        "rsc_b_drop_factor": Hparam(1 / 3, uniform(0, 0.5), maximum=1),
    }

    def objective(self, minibatches: Minibatches) -> Terms:
        batch = self.forward_domains(minibatches)
        probe = batch.features.detach().requires_grad_()
        logits = self.classifier(probe)
        truth = one_hot(batch.labels, logits.shape[1])
        (influence,) = torch.autograd.grad(logits, probe, truth)
        with torch.no_grad():
            is_decisive = _among_largest(influence, self.hparams["rsc_f_drop_factor"])
            change = logits.softmax(1) - self.classifier(probe * ~is_decisive).softmax(1)
            leans = _among_largest((change * truth).sum(1), self.hparams["rsc_b_drop_factor"])
        muted = batch.features * ~(is_decisive & leans[:, None])
        return {"loss": F.cross_entropy(self.classifier(muted), batch.labels)}


@register
@capturable
@distributable
class SelfReg(ERM):
    """Draws features and logits towards those of the same class (Kim et al. 2021)."""

    FEATURE_WEIGHT = 0.3
    MIN_BATCH_SIZE = 2

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        width = self.featurizer.n_outputs
        hidden = width if width == 2048 else 2 * width
        layers: list[nn.Module] = []
        for inputs, outputs in ((width, hidden), (hidden, hidden), (hidden, width)):
            layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
        self.cdpl = nn.Sequential(*layers[:-1])  # the paper's class-specific perturbation layer
        self.optimizer.add_param_group({"params": self.cdpl.parameters()})

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        features = self.featurizer(images)
        features, projected, labels = map(world().gather, (features, self.cdpl(features), labels))
        logits = self.classifier(features)
        share = draws.symmetric_beta(1, 0.5, logits.device)[0]
        first, second = draws.classmates(labels), draws.classmates(labels)

        def dissimilarity(values: Tensor, targets: Tensor) -> Tensor:
            to_one = F.mse_loss(values, targets[first])
            to_blend = F.mse_loss(values, targets[second].lerp(targets[first], share))
            return to_blend.lerp(to_one, share)

        penalty = dissimilarity(logits, logits)
        penalty = penalty + self.FEATURE_WEIGHT * dissimilarity(features, projected)
        loss = F.cross_entropy(logits, labels)
        return {"loss": loss + loss.detach().clamp(max=1) * penalty}
