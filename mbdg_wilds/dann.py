"""DANN as WILDS trains it."""

from collections.abc import Hashable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.algorithms.adversarial import DANN
from domainbed.algorithms.base import MINIMISED, FeatureClassifier, Terms
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.descent import make_optimizer
from domainbed.algorithms.registry import capturable, distributable
from domainbed.hyperparameters import Hparams

_FEATURIZER_RATE = 0.1  # of the classifier's


@capturable
@distributable
class WildsDANN(DANN):
    """Every step trains all three networks, through a reversed gradient.

    DomainBed's takes turns instead. The weights are the same, so a saved model loads as a DANN.
    """

    batch_domains: Tensor  # a batch holds only some of the domains, and the run says which

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        del self.discriminator_optimizer
        self.register_buffer("batch_domains", torch.arange(num_domains), persistent=False)
        rate = hparams["lr_g"]
        self.optimizer = make_optimizer(
            self.classifier.parameters(), hparams, lr=rate, weight_decay=hparams["weight_decay_g"]
        )
        others = {self.featurizer: _FEATURIZER_RATE * rate, self.discriminator: hparams["lr_d"]}
        for network, own_rate in others.items():
            self.optimizer.add_param_group({"params": list(network.parameters()), "lr": own_rate})

    def phase(self) -> Hashable:
        return None

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        return FeatureClassifier.train_step(self, minibatches, unlabeled)

    def objective(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] = ()) -> Terms:
        batch = self.forward_domains(minibatches)
        reversing = 2 * batch.features.detach() - batch.features
        loss = batch.losses.mean()
        disc_loss = F.cross_entropy(
            self.discriminator(reversing), self.batch_domains[batch.domains]
        )
        return {
            "loss": loss,
            "disc_loss": disc_loss,
            MINIMISED: loss + self.hparams["lambda"] * disc_loss,
        }
