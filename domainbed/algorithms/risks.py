"""Objectives over the domains' risks: their worst case, variance, quantile or distribution."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import ClassVar

import torch
from torch import Tensor

from domainbed.algorithms.base import ERM, MINIMISED, Terms
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.distances import Matching
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Annealed
from domainbed.hyperparameters import Hparam, Hparams, power, uniform


def reweigh(weights: Tensor, gains: Tensor) -> None:
    """One step of exponentiated ascent, in place, after which each row adds up to 1."""
    weights.copy_((weights.log() + gains.detach()).softmax(-1))


@register
@capturable
@distributable
class GroupDRO(ERM):
    """Shifts weight to the domains with the highest risk (Sagawa et al. 2020)."""

    HPARAMS: ClassVar = {"groupdro_eta": Hparam(0.01, power(10, -3, -1))}
    q: Tensor

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.register_buffer("q", torch.ones(num_domains))

    def objective(self, minibatches: Minibatches) -> Terms:
        risks = self.forward_domains(minibatches).risks
        reweigh(self.q, self.hparams["groupdro_eta"] * risks)
        return {"loss": self.q @ risks}


@register
@capturable
@distributable
class VREx(Annealed):
    """Penalises the variance of the risks (Krueger et al. 2021)."""

    HPARAMS: ClassVar = {
        "vrex_lambda": Hparam(10.0, power(10, -1, 5)),
        "vrex_penalty_anneal_iters": Hparam(500, power(10, 0, 4)),
    }
    SWITCHES = ("vrex_penalty_anneal_iters",)

    def objective(self, minibatches: Minibatches) -> Terms:
        risks = self.forward_domains(minibatches).risks
        penalty = risks.var(correction=0)
        weight = self.hparams["vrex_lambda"] if self.has_reached(*self.SWITCHES) else 1
        # DomainBed's `nll` is the last domain's.
        return {"loss": risks.mean() + weight * penalty, "nll": risks[-1], "penalty": penalty}


def smoothed_quantile(risks: Tensor, level: float) -> Tensor:
    """Of a Gaussian density estimate. Gradients flow through the ends of the bracket alone."""
    if len(risks) == 1:
        return risks[0]
    bandwidth = 1.06 * len(risks) ** -0.2 * risks.var().clamp(min=1e-24).sqrt()
    offset = bandwidth * NormalDist().inv_cdf(level)
    low, high = risks.amin() + offset, risks.amax() + offset
    with torch.no_grad():
        fraction = risks.new_zeros(())
        digits = torch.arange(1, 256, device=risks.device)
        for place in (256**-1, 256**-2, 256**-3):  # bisection, eight bits at a time
            candidates = low + (fraction + digits * place) * (high - low)
            below = torch.special.ndtr((candidates[:, None] - risks) / bandwidth).mean(1) <= level
            fraction = fraction + below.sum() * place
    return low + fraction * (high - low)


@register
@capturable
@distributable
class EQRM(Annealed):
    """After a burn-in with ERM, minimises a quantile of the risks (Eastwood et al. 2022)."""

    HPARAMS: ClassVar = {
        "eqrm_quantile": Hparam(0.75, uniform(0.5, 0.99), above=0, below=1),
        "eqrm_burnin_iters": Hparam(2500, power(10, 2.5, 3.5)),
        "eqrm_lr": Hparam(1e-6, power(10, -7, -5), above=0),
    }
    SWITCHES = ("eqrm_burnin_iters",)
    LR_AFTER_SWITCH = "eqrm_lr"

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.register_buffer("alpha", torch.tensor(hparams["eqrm_quantile"]))  # for the state dict

    def objective(self, minibatches: Minibatches) -> Terms:
        risks = self.forward_domains(minibatches).risks
        if self.has_reached(*self.SWITCHES):
            return {"loss": smoothed_quantile(risks, self.hparams["eqrm_quantile"])}
        return {"loss": risks.mean()}


@register
@capturable
@distributable
class RDM(Matching, Annealed):
    """Matches the worst domain's distribution of losses to that of all (Nguyen et al. 2024)."""

    HPARAMS: ClassVar = {
        "rdm_lambda": Hparam(5.0, uniform(0.1, 10)),
        "rdm_penalty_anneal_iters": Hparam(1500, uniform(800, 2700)),
        "variance_weight": Hparam(0.004, uniform(0.001, 0.007)),
        "rdm_lr": Hparam(1.5e-5, uniform(8e-6, 2e-5), above=0),
    }
    SWITCHES = ("rdm_penalty_anneal_iters",)
    LR_AFTER_SWITCH = "rdm_lr"
    MIN_BATCH_SIZE = 2
    KERNELS = 8

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        declared = {}
        if not small_images:
            declared["batch_size"] = Hparam(88, uniform(70, 100), minimum=1)
        if dataset in ("PACS", "TerraIncognita"):
            declared["rdm_lambda"] = Hparam(5.0, uniform(1, 10))
        if dataset == "DomainNet":
            declared["rdm_lambda"] = Hparam(0.5, uniform(0.1, 1))
            declared["rdm_penalty_anneal_iters"] = Hparam(2400, uniform(1500, 3000))
        if dataset in ("DomainNet", "TerraIncognita"):
            declared["batch_size"] = Hparam(40, uniform(30, 60), minimum=1)
        if dataset in ("DomainNet", "TerraIncognita", "OfficeHome"):
            declared["variance_weight"] = Hparam(0.0)
        return declared

    def objective(self, minibatches: Minibatches) -> Terms:
        batch, weights = self.forward_domains(minibatches), self.hparams
        worst = batch.risks.argmax(0, keepdim=True)
        worst_and_all = torch.stack([batch.membership[worst][0], torch.ones_like(batch.losses)])
        matching = self.distance(batch.losses[:, None], worst_and_all)
        variances = torch.stack([part.var() for part in batch.by_domain(batch.losses)])
        variance = variances.gather(0, worst)[0] + batch.losses.var()
        penalty = weights["rdm_lambda"] * matching + weights["variance_weight"] * variance
        total = batch.risks.mean()
        if self.has_reached(*self.SWITCHES):
            total = total + penalty
        return {
            MINIMISED: total,
            "update_count": (self.update_count[0] + 1).to(total),
            "total_loss": total,
            "erm_loss": batch.risks.mean(),
            "matching_penalty": matching,
            "variance_penalty": variance,
            "rdm_lambda": torch.full_like(total, weights["rdm_lambda"]),
        }
