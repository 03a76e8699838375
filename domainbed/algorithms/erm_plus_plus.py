"""ERM++ (Teterwak et al. 2023), as far as it concerns one run."""

import copy
from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from domainbed.algorithms.base import ERM, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.descent import floating_state, make_optimizer, minimise
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Scheduled
from domainbed.hyperparameters import Hparam, Hparams, power
from domainbed.networks.batch_norm import live_batch_norms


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

        matrices = [weights for weights in module.parameters() if weights.dim() > 1]
        others = [weights for weights in module.parameters() if weights.dim() <= 1]
        adapted = {"weight_decay": self.hparams["weight_decay"], "always_adapt": True}
        return Lars([{"params": matrices, **adapted}, {"params": others}], lr, momentum=0.9)

    def phase(self) -> bool:
        """Whether the featurizer trains."""
        return self.steps_taken > self.hparams["linear_steps"]

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        images, labels = join(minibatches)
        with torch.set_grad_enabled(self.phase()):
            features = self.featurizer(images)
        loss = F.cross_entropy(self.classifier(features), labels)
        minimise(loss, self.optimizer if self.phase() else self.linear_optimizer)
        self._average(images)
        return {"loss": loss}

    @torch.no_grad()
    def _average(self, images: Tensor) -> None:
        share = 1 / (self.update_count[0] - self.FIRST_AVERAGED_STEP + 1).clamp(min=1)
        for mean, newest in zip(
            *map(floating_state, (self.network_sma, self.network)), strict=True
        ):
            mean.lerp_(newest, share)
        if live_batch_norms(self.network_sma):
            self.network_sma(images)  # averaged weights need statistics of their own

    def predict(self, x: Tensor) -> Tensor:
        return self.network_sma(x)
