"""Learning from where a trial step on some domains leads. Trial steps are taken in place."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed import networks
from domainbed.algorithms import draws
from domainbed.algorithms.base import ERM, Algorithm, Terms
from domainbed.algorithms.batch import Minibatches, stack
from domainbed.algorithms.descent import (
    apply_gradients,
    floating_state,
    gradients_of,
    make_optimizer,
    minimise,
    trained_by,
)
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.hyperparameters import Hparam, Hparams, choice, power


@register
@capturable
@distributable
class Fish(Algorithm):
    """Steps through the domains one by one, and keeps part of the way (Shi et al. 2022)."""

    HPARAMS: ClassVar = {"meta_lr": Hparam(0.5, choice(0.05, 0.1, 0.5), above=0)}

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.network = networks.WholeFish(input_shape, num_classes, hparams)
        self.optimizer = make_optimizer(self.network.parameters(), hparams)

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        state = floating_state(self.network)
        start = [tensor.clone() for tensor in state]
        for images, labels in minibatches:
            loss = F.cross_entropy(self.predict(images), labels)
            minimise(loss, self.optimizer)
        torch._foreach_lerp_(state, start, 1 - self.hparams["meta_lr"])
        return {"loss": loss}

    def predict(self, x: Tensor) -> Tensor:
        return self.network(x)


@register
@capturable
@distributable
class MLDG(ERM):
    """A step on one domain should help on another, to first order (Li et al. 2018)."""

    HPARAMS: ClassVar = {
        "mldg_beta": Hparam(1.0, power(10, -1, 1)),
        "n_meta_test": Hparam(2, choice(1, 2), minimum=1),
    }

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        images, labels = stack(minibatches)
        count, beta = len(minibatches), self.hparams["mldg_beta"]
        order = draws.permutation(count, labels.device)
        images, labels = images[order], labels[order]
        trained_on = max(count - self.hparams["n_meta_test"], 1)
        tested_on = range(trained_on, count) or [0]  # a lone domain plays both parts

        weights = [parameter.detach() for parameter in trained_by(self.optimizer)]
        start, total = [w.clone() for w in weights], [torch.zeros_like(w) for w in weights]
        losses = []
        for first in range(trained_on):
            second = tested_on[first % len(tested_on)]
            before = F.cross_entropy(self.predict(images[first]), labels[first])
            gradients = gradients_of(before, self.optimizer)
            self._take_trial_step(weights, gradients)
            after = F.cross_entropy(self.predict(images[second]), labels[second])
            torch._foreach_add_(total, gradients, alpha=1 / count)
            torch._foreach_add_(total, gradients_of(after, self.optimizer), alpha=beta / count)
            torch._foreach_copy_(weights, start)
            losses.append(before + beta * after)
        apply_gradients(total, self.optimizer)
        return {"loss": torch.stack(losses).sum() / count}

    def _take_trial_step(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        """The first step of a new Adam."""
        slopes = torch._foreach_add(gradients, weights, alpha=self.hparams["weight_decay"])
        sizes = torch._foreach_add(torch._foreach_abs(slopes), 1e-8)
        torch._foreach_addcdiv_(weights, slopes, sizes, -self.hparams["lr"])
