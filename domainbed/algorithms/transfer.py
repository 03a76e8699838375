"""Features on which a classifier fitted to one domain also works in the others."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.algorithms.base import MINIMISED, FeatureClassifier, Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches, one_hot
from domainbed.algorithms.descent import floating_state, make_optimizer, minimise
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.risks import GroupDRO, reweigh
from domainbed.algorithms.scheduled import Scheduled
from domainbed.hyperparameters import Form, Hparam, Hparams, choice, power, uniform

_SERIES_TERMS = 10
_SERIES_LIMIT = 10


@register
@capturable
@distributable
class Transfer(Scheduled, FeatureClassifier):
    """No classifier near this one should tell the domains' risks apart (Zhang et al. 2021)."""

    HPARAMS: ClassVar = {
        "t_lambda": Hparam(1.0, power(10, -2, 1)),
        "delta": Hparam(2.0, uniform(0.1, 3), above=0),
        "d_steps_per_g": Hparam(10, choice(1, 2, 5), minimum=1),
        "weight_decay_d": Hparam(0.0, power(10, -6, -2)),
        "gda": Hparam(False, form=Form("false (with true, nothing learns)", lambda v: v is False)),
        "beta1": Hparam(0.5, choice(0, 0.5), below=1),
        "lr_d": Hparam(1e-3, power(10, -4.5, -2.5), above=0),
    }
    UNUSED_HPARAMS = ("weight_decay_d", "beta1")

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.adv_classifier = copy.deepcopy(self.classifier)
        plain_descent = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0}
        self.adversary_optimizer = make_optimizer(
            self.adv_classifier.parameters(), plain_descent, lr=hparams["lr_d"]
        )

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        terms = super().train_step(minibatches, unlabeled)
        minimise(self._gap(self.forward_domains(minibatches)), self.optimizer)

        adversary, centre = floating_state(self.adv_classifier), floating_state(self.classifier)
        torch._foreach_copy_(adversary, centre)
        with torch.no_grad():
            batch = self.forward_domains(minibatches)
        for _ in range(self.hparams["d_steps_per_g"]):
            gap = self._gap(batch)
            minimise(-gap, self.adversary_optimizer)
            project_into_ball(adversary, centre, self.hparams["delta"])
        return terms | {"gap": gap}

    def _gap(self, batch: DomainBatch) -> Tensor:
        risks = replace(batch, classifier=self.adv_classifier).risks
        return self.hparams["t_lambda"] * (risks.amax() - risks.amin())


def project_into_ball(weights: list[Tensor], centre: list[Tensor], radius: float) -> None:
    distance = torch.stack(torch._foreach_norm(torch._foreach_sub(weights, centre))).norm()
    excess = 1 - radius / distance.clamp(min=radius)
    for tensor, target in zip(weights, centre, strict=True):
        tensor.lerp_(target, excess)


@register
@capturable
@distributable
class TRM(Scheduled, FeatureClassifier):
    """Transfer risk: that of each domain's own linear probe on the others (Xu and Jaakkola 2021).

    Probes are linear, so their gradients and Hessian products are written out for all at once.
    Their tensors are indexed by probe first.
    """

    HPARAMS: ClassVar = GroupDRO.HPARAMS | {
        "cos_lambda": Hparam(1e-4, power(10, -5, 0)),
        "iters": Hparam(200, power(10, 0, 4)),
    }
    UNUSED_HPARAMS = ("nonlinear_classifier",)
    PROBE_STEPS, PROBE_LR = 30, 0.1
    classifier: nn.Linear
    probe_weights: Tensor
    probe_biases: Tensor
    attention: Tensor  # [probe, domain]: adversarial weights on the other domains

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        probes = nn.Linear(self.featurizer.n_outputs, num_domains * num_classes)
        for name, tensor in {
            "probe_weights": probes.weight.view(num_domains, num_classes, -1),
            "probe_biases": probes.bias.view(num_domains, 1, num_classes),
            "attention": (1 - torch.eye(num_domains)) / max(num_domains - 1, 1),
        }.items():
            self.register_buffer(name, tensor.detach(), persistent=False)

    def make_classifier(self, num_features: int, num_classes: int) -> nn.Module:
        return nn.Linear(num_features, num_classes)

    def phase(self) -> bool:
        """Whether the transfer risk counts."""
        return self.steps_taken >= self.hparams["iters"] and len(self.attention) > 1

    def objective(self, minibatches: Minibatches) -> Terms:
        batch = self.forward_domains(minibatches)
        nll = batch.losses.mean()
        transfer_risk = self._transfer_risk(batch) if self.phase() else torch.zeros_like(nll)
        return {MINIMISED: nll + transfer_risk, "nll": nll, "trm_loss": transfer_risk}

    def _probe(self, features: Tensor) -> Tensor:
        """[probe, item, class]: log-probabilities."""
        return (features @ self.probe_weights.mT + self.probe_biases).log_softmax(2)

    def _transfer_risk(self, batch: DomainBatch) -> Tensor:
        features, truth = batch.features, one_hot(batch.labels, self.classifier.out_features)
        own = F.normalize(batch.membership, p=1)  # [probe, item]: averages over its own domain
        self._fit_probes(features, truth, own)
        log_probabilities, attention = self._probe(features), self.attention.clone()
        risks = attention * (-(log_probabilities * truth).sum(2) @ own.T)
        reweigh(self.attention, self.hparams["groupdro_eta"] * risks)

        # How a change of features moves each probe's optimum, and through it the other risks.
        probabilities = log_probabilities.exp()
        own_slope, others_slope = (
            _weight_gradient(probabilities - truth, shares, features)
            for shares in (own, attention @ own)
        )
        with torch.no_grad():
            hessian_times = partial(_hessian_product, probabilities, own, features)
            shift = neumann_series(hessian_times, others_slope)
        return (risks.sum() - self.hparams["cos_lambda"] * (shift * own_slope).sum()) / len(own)

    @torch.no_grad()
    def _fit_probes(self, features: Tensor, truth: Tensor, own: Tensor) -> None:
        if self.hparams["class_balanced"]:
            self.probe_weights.copy_(self.classifier.weight)
        for _ in range(self.PROBE_STEPS):
            errors = self._probe(features).exp() - truth
            self.probe_weights.sub_(_weight_gradient(errors, own, features), alpha=self.PROBE_LR)
            self.probe_biases.sub_(own[:, None] @ errors, alpha=self.PROBE_LR)


def neumann_series(hessian_times: Callable[[Tensor], Tensor], vector: Tensor) -> Tensor:
    """Approximates H⁻¹v by the sum of (I - H)^k v, which each probe cuts short once it grows."""
    total, term, going_on = vector, vector, torch.ones_like(vector, dtype=torch.bool)
    for _ in range(_SERIES_TERMS):
        term = (term - hessian_times(term)).where(going_on, 0)
        total = total + term
        going_on = going_on & (total.abs().amax((1, 2), keepdim=True) <= _SERIES_LIMIT)
    return total


def _hessian_product(
    probabilities: Tensor, shares: Tensor, features: Tensor, vector: Tensor
) -> Tensor:
    changes = probabilities * (features @ vector.mT)
    return _weight_gradient(changes - probabilities * changes.sum(2, True), shares, features)


def _weight_gradient(errors: Tensor, shares: Tensor, features: Tensor) -> Tensor:
    """From the logits' gradients [probe, item, class], weighted by shares [probe, item]."""
    return (errors * shares[..., None]).mT @ features
