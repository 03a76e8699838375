"""Comparing the domains' gradients: keeping where they agree, or penalising where they differ."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from domainbed.algorithms.base import ERM, PENALTY, Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches
from domainbed.algorithms.descent import apply_gradients, gradients_of
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Annealed, Scheduled
from domainbed.hyperparameters import Hparam, Hparams, power, uniform


def _domain_gradients(
    algorithm: ERM, minibatches: Minibatches, create_graph: bool = False
) -> tuple[Tensor, Iterator[Sequence[Tensor]]]:
    """The mean risk, and each parameter's gradients. Stacking these would change their layout."""
    risks, gradients = [], []
    for images, labels in minibatches:
        risks.append(F.cross_entropy(algorithm.predict(images), labels))
        gradients.append(gradients_of(risks[-1], algorithm.optimizer, create_graph))
    return torch.stack(risks).mean(), zip(*gradients, strict=True)


def _total(tensors: Iterable[Tensor]) -> Tensor:
    return reduce(torch.add, tensors)


def _squared_deviations(gradients: Sequence[Tensor]) -> Tensor:
    mean = _total(gradients).detach() / len(gradients)
    return _total((gradient - mean).square() for gradient in gradients)


@register
@capturable
@distributable
class ANDMask(ERM):
    """Follows the gradient only where the domains agree on its sign (Parascandolo et al. 2021)."""

    HPARAMS: ClassVar = {"tau": Hparam(1.0, uniform(0.5, 1), maximum=1)}

    def mask(self, votes: Tensor, gradients: Sequence[Tensor]) -> Tensor:
        """`votes` is the majority, in domains, for each weight's sign."""
        return votes.ge_(self.hparams["tau"] * len(gradients) - 1e-6)

    def _masked_mean(self, gradients: Sequence[Tensor]) -> Tensor:
        mask = self.mask(_total(gradient.sign() for gradient in gradients).abs_(), gradients)
        return mask.div_(len(gradients) * (mask.mean() + 1e-10)).mul_(_total(gradients))

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        loss, gradients = _domain_gradients(self, minibatches)
        apply_gradients(map(self._masked_mean, gradients), self.optimizer)
        return {"loss": loss}


@register
@capturable
@distributable
class SANDMask(Scheduled, ANDMask):
    """A smooth mask, which also asks for agreement in size (Shahtalebi et al. 2021)."""

    HPARAMS: ClassVar = {
        "tau": Hparam(0.5, uniform(0, 1), below=1),  # at DomainBed's 1, every weight is masked
        "k": Hparam(10.0, power(10, -3, 5), above=0),
    }

    def mask(self, votes: Tensor, gradients: Sequence[Tensor]) -> Tensor:
        variance = _squared_deviations(gradients).div_(max(len(gradients) - 1, 1)).clamp_(min=1e-30)
        margin = votes.div_(len(gradients)).sub_(self.hparams["tau"]).relu_()
        return margin.mul_(self.hparams["k"]).div_(variance).tanh_()


@register
@capturable
@distributable
class IGA(ERM):
    """Penalises each domain's gradient for leaving the mean (Koyama and Yamaguchi 2020)."""

    HPARAMS: ClassVar = {"penalty": Hparam(1000.0, power(10, 1, 5))}
    COMPILABLE = False

    def objective(self, minibatches: Minibatches) -> Terms:
        with sdpa_kernel(SDPBackend.MATH):  # fused attention has no second derivative
            loss, gradients = _domain_gradients(self, minibatches, create_graph=True)
        penalty = torch.stack([_squared_deviations(own).sum() for own in gradients]).sum()
        return {"loss": loss, "penalty": penalty, PENALTY: self.hparams["penalty"] * penalty}


def gradient_variances(classifier: nn.Module, batch: DomainBatch) -> Tensor:
    """[domain, parameter]: the variance of the items' gradients, which are never formed.

    In a linear layer, an item's gradient is the outer product of its error and its input.
    """
    values, inputs, outputs = batch.features, [], []
    for layer in classifier if isinstance(classifier, nn.Sequential) else [classifier]:
        given, values = values, layer(values)
        if isinstance(layer, nn.Linear):
            inputs.append(F.pad(given, (0, 1), value=1))  # the bias's input
            outputs.append(values)
    total_loss = F.cross_entropy(values, batch.labels, reduction="sum")
    errors = torch.autograd.grad(total_loss, outputs, create_graph=True)

    def mean_products(left: Tensor, right: Tensor) -> Tensor:
        pairs = zip(batch.by_domain(left), batch.by_domain(right), strict=True)
        return torch.stack([(a.T @ b).flatten() / len(a) for a, b in pairs])

    variances = [
        mean_products(error.square(), given.square()) - mean_products(error, given).square()
        for error, given in zip(errors, inputs, strict=True)
    ]
    return torch.cat(variances, dim=1)


@register
@capturable
@distributable
class Fishr(Annealed):
    """Matches the variances of the classifier's gradients (Rame, Dancette and Cord 2022)."""

    HPARAMS: ClassVar = {
        "lambda": Hparam(1000.0, power(10, 1, 4)),
        "penalty_anneal_iters": Hparam(1500, uniform(0, 5000)),
        "ema": Hparam(0.95, uniform(0.9, 0.99), below=1),
    }
    SWITCHES = ("penalty_anneal_iters",)
    MIN_BATCH_SIZE = 2
    running_variances: Tensor

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        count = sum(weights.numel() for weights in self.classifier.parameters())
        self.register_buffer("running_variances", torch.zeros(num_domains, count), persistent=False)

    def objective(self, minibatches: Minibatches) -> Terms:
        batch = self.forward_domains(minibatches)
        # The newest has weight 1, and not 1 - ema, so that ema does not scale its gradient.
        variances = gradient_variances(self.classifier, batch)
        variances = variances + self.hparams["ema"] * self.running_variances
        self.running_variances.copy_(variances.detach())
        nll, penalty = batch.losses.mean(), variances.var(0, correction=0).mean()
        weight = self.hparams["lambda"] if self.has_reached(*self.SWITCHES) else 0
        return {"loss": nll + weight * penalty, "nll": nll, "penalty": penalty}
