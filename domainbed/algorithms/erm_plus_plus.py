"""ERM++ (Teterwak et al. 2023), as far as it concerns one run."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from domainbed.algorithms.base import ERM, Terms, split_objective
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.descent import floating_state, make_optimizer, minimise
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Scheduled
from domainbed.hyperparameters import Hparam, Hparams, power
from domainbed.networks.batch_norm import live_batch_norms


def lars_groups(parameters: Iterable[Tensor], weight_decay: float) -> list[dict[str, Any]]:
    """Only matrices and kernels are decayed, and have their steps scaled to their norm."""
    parameters = list(parameters)
    matrices = [weights for weights in parameters if weights.dim() > 1]
    others = [weights for weights in parameters if weights.dim() <= 1]
    return [
        {"params": matrices, "weight_decay": weight_decay, "always_adapt": True},
        {"params": others, "weight_decay": 0},
    ]


def move_towards(average: nn.Module, newest: nn.Module, share: Tensor | float) -> None:
    for mean, value in zip(floating_state(average), floating_state(newest), strict=True):
        mean.lerp_(value, share)


@register
@capturable
@distributable
class ERMPlusPlus(Scheduled, ERM):
    """Trains the classifier alone at first, and predicts with a running mean of the weights."""

    HPARAMS: ClassVar = {"linear_lr": Hparam(5e-5, power(10, -5, -3.5), above=0)}
    SAVES_COUNT = False
    FIRST_AVERAGED_STEP = 598

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.optimizer = self._optimizer_for(self.network, hparams["lr"])
        self.linear_optimizer = self._optimizer_for(self.classifier, hparams["linear_lr"])
        self.network_sma = copy.deepcopy(self.network).requires_grad_(False)

    def _optimizer_for(self, module: nn.Module, lr: float) -> Optimizer:
        if not self.hparams["lars"]:
            return make_optimizer(module.parameters(), self.hparams, lr=lr)
        from timm.optim import Lars

        return Lars(
            lars_groups(module.parameters(), self.hparams["weight_decay"]), lr, momentum=0.9
        )

    def phase(self) -> bool:
        """Whether the featurizer trains."""
        return self.steps_taken > self.hparams["linear_steps"]

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        with torch.set_grad_enabled(self.phase()):
            features = self.featurizer(images)
        return {"loss": F.cross_entropy(self.classifier(features), labels)}

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        loss, terms = split_objective(self.evaluate_objective(minibatches, unlabeled))
        minimise(loss, self.optimizer if self.phase() else self.linear_optimizer)
        self._average(minibatches)
        return terms

    @torch.no_grad()
    def _average(self, minibatches: Minibatches) -> None:
        share = 1 / (self.update_count[0] - self.FIRST_AVERAGED_STEP + 1).clamp(min=1)
        move_towards(self.network_sma, self.network, share)
        if live_batch_norms(self.network_sma):
            self.network_sma(join(minibatches)[0])  # averaged weights need their own statistics

    def predict(self, x: Tensor) -> Tensor:
        return self.network_sma(x)
