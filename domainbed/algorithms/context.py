"""Predicting with the help of a summary of the domain, taken from the rest of the batch."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed import networks
from domainbed.algorithms.base import ERM, FeatureClassifier, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, Hparams, choice


@register
@capturable
@distributable
class MTL(FeatureClassifier):
    """Marginal transfer: the classifier also sees the mean features (Blanchard et al. 2021)."""

    HPARAMS: ClassVar = {"mtl_ema": Hparam(0.99, choice(0.5, 0.9, 0.99, 1), maximum=1)}
    prediction_batch_size = 64
    embeddings: Tensor

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.register_buffer("embeddings", torch.zeros(num_domains, self.featurizer.n_outputs))

    def make_classifier(self, num_features: int, num_classes: int) -> nn.Module:
        return super().make_classifier(2 * num_features, num_classes)

    def objective(self, minibatches: Minibatches) -> Terms:
        batch, newest_share = self.forward_domains(minibatches), self.hparams["mtl_ema"]
        means = batch.domain_means(batch.features)
        embeddings = newest_share * means + (1 - newest_share) * self.embeddings
        self.embeddings.copy_(embeddings.detach())
        inputs = torch.cat([batch.features, batch.membership.T @ embeddings], dim=1)
        losses = F.cross_entropy(self.classifier(inputs), batch.labels, reduction="none")
        return {"loss": batch.domain_means(losses).sum()}

    def predict(self, x: Tensor) -> Tensor:
        features = self.featurizer(x)
        return self.classifier(torch.cat([features, features.mean(0).expand_as(features)], dim=1))


def _with_context(images: Tensor, context: Tensor) -> Tensor:
    return torch.cat([images, context.expand(len(images), -1, -1, -1)], dim=1)


@register
@capturable
@distributable
class ARM(ERM):
    """Adaptive risk minimisation: the mean of a learned image is an input (Zhang et al. 2021)."""

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        return {} if small_images else {"batch_size": Hparam(8, minimum=1)}

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        if len(input_shape) != 3:
            raise UserError(f"ARM needs images, and these inputs are shaped {tuple(input_shape)}")
        channels, *sides = input_shape
        super().__init__((channels + 1, *sides), num_classes, num_domains, hparams)
        self.context_net = networks.ContextNet(input_shape)
        self.optimizer.add_param_group({"params": self.context_net.parameters()})
        self.prediction_batch_size = hparams["batch_size"]

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        sizes = [len(x) for x, _ in minibatches]
        contexts = world().means([part.mean(0) for part in self.context_net(images).split(sizes)])
        inputs = torch.cat(list(map(_with_context, images.split(sizes), contexts)))
        return {"loss": F.cross_entropy(self.network(inputs), labels)}

    def predict(self, x: Tensor) -> Tensor:
        groups = x.split(self.prediction_batch_size)
        inputs = [_with_context(group, self.context_net(group).mean(0)) for group in groups]
        return self.network(torch.cat(inputs))
