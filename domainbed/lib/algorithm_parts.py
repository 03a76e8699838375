"""Parts of our algorithms, in the forms that forks of DomainBed import from `lib.misc`."""

import copy
from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import torch
from timm.optim import Lars
from torch import Tensor, nn

from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.descent import floating_state
from domainbed.algorithms.disentangling import supervised_contrastive_loss
from domainbed.algorithms.erm_plus_plus import lars_groups, move_towards
from domainbed.algorithms.risks import smoothed_quantile
from domainbed.algorithms.transfer import project_into_ball
from domainbed.core.errors import UserError

Batch = tuple[Tensor, Tensor]


def _cut_to_the_shorter(first: Batch, second: Batch) -> tuple[Batch, Batch]:
    size = min(len(first[0]), len(second[0]))
    return (first[0][:size], first[1][:size]), (second[0][:size], second[1][:size])


def _shuffled(minibatches: Minibatches) -> list[Batch]:
    return [minibatches[index] for index in torch.randperm(len(minibatches)).tolist()]


def random_pairs_of_minibatches(minibatches: Minibatches) -> list[tuple[Batch, Batch]]:
    """The domains in a random ring: each with the next, cut to the shorter one's length."""
    ring = _shuffled(minibatches)
    return list(map(_cut_to_the_shorter, ring, ring[1:] + ring[:1]))


def split_meta_train_test(
    minibatches: Minibatches, num_meta_test: int = 1
) -> list[tuple[Batch, Batch]]:
    """Sets some domains aside at random, and pairs each of the others with one of those."""
    domains = _shuffled(minibatches)
    trained_on, tested_on = domains[: len(domains) - num_meta_test], domains[-num_meta_test:]
    return list(map(_cut_to_the_shorter, trained_on, cycle(tested_on)))


def l2_between_dicts(dict_1: Mapping[str, Tensor], dict_2: Mapping[str, Tensor]) -> Tensor:
    """The mean squared difference, over all elements of all entries."""
    if dict_1.keys() != dict_2.keys():
        raise ValueError("the two dicts have different keys")
    differences = [dict_1[name].flatten() - dict_2[name].flatten() for name in sorted(dict_1)]
    return torch.cat(differences).square().mean()


def proj(delta: float, adv_h: nn.Module, h: nn.Module) -> nn.Module:
    """Moves `adv_h`, in place, to within `delta` of `h`, and returns it."""
    project_into_ball(floating_state(adv_h), floating_state(h), delta)
    return adv_h


class MovingAverage:
    """Exponential means of named tensors, as rows. Gradients reach only the newest values."""

    def __init__(self, ema: float, oneminusema_correction: bool = True) -> None:
        self.ema = ema
        self.ema_data: dict[str, Tensor] = {}
        self._divisor = 1 - ema if oneminusema_correction else 1

    def update(self, dict_data: Mapping[str, Tensor]) -> dict[str, Tensor]:
        means = {
            name: (1 - self.ema) * newest.reshape(1, -1) + self.ema * self.ema_data.get(name, 0)
            for name, newest in dict_data.items()
        }
        self.ema_data |= {name: mean.detach() for name, mean in means.items()}
        return {name: mean / self._divisor for name, mean in means.items()}


class Nonparametric:
    """The quantiles of a sample, smoothed as in EQRM unless `use_kde` is false."""

    data: Tensor

    def __init__(self, use_kde: bool = True, bw_select: str = "Gauss-optimal") -> None:
        if bw_select.lower() != "gauss-optimal":
            raise UserError(f"Nonparametric has only the bandwidth Gauss-optimal, not {bw_select}")
        self.use_kde = use_kde

    def estimate_parameters(self, x: Tensor) -> None:
        self.data = x.flatten()

    def icdf(self, q: Tensor | float) -> Tensor:
        level = float(q)
        if not self.use_kde:
            return self.data.quantile(level)
        if not 0 < level < 1:
            raise UserError(f"Nonparametric takes a quantile between 0 and 1, not {level}")
        return smoothed_quantile(self.data, level)


class LARS(Lars):
    """ERM++'s optimizer. Biases and norms' scales are neither decayed nor rescaled."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0,
        weight_decay: float = 0,
        momentum: float = 0.9,
        trust_coefficient: float = 0.001,
    ) -> None:
        given = list(params)
        given_groups: list[Any] = given if isinstance(given[0], dict) else [{"params": given}]
        groups = [
            group | part
            for group in given_groups
            for part in lars_groups(group["params"], group.get("weight_decay", weight_decay))
        ]
        super().__init__(groups, lr, momentum, trust_coeff=trust_coefficient)


class ErmPlusPlusMovingAvg:
    """`network_sma` follows the network, and from `sma_start_iter` on is its running mean."""

    def __init__(self, network: nn.Module) -> None:
        self.network, self.network_sma = network, copy.deepcopy(network).eval()
        self.sma_start_iter, self.global_iter, self.sma_count = 600, 0, 0

    def update_sma(self) -> None:
        self.global_iter += 1
        if self.global_iter >= self.sma_start_iter:
            self.sma_count += 1
        move_towards(self.network_sma, self.network, 1 / (self.sma_count + 1))


class SupConLossLambda(nn.Module):
    """ADRMX's contrastive loss. Pairs within a domain weigh `lamda`, and others the rest."""

    def __init__(self, lamda: float = 0.5, temperature: float = 0.07) -> None:
        super().__init__()
        self.lamda, self.temperature = lamda, temperature

    def forward(self, features: Tensor, labels: Tensor, domain_labels: Tensor) -> Tensor:
        weights = torch.where(domain_labels[:, None] == domain_labels, self.lamda, 1 - self.lamda)
        return supervised_contrastive_loss(features, labels, self.temperature, 2 * weights)
