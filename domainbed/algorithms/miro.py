"""Mutual-information regularisation with the pretrained network (Cha et al. 2022)."""

import copy
import math
from collections.abc import Sequence
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.algorithms.base import ERM, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.hyperparameters import Hparam, Hparams, choice, power
from domainbed.networks import FeatureNetwork


def _features_and_stages(featurizer: nn.Module, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    if isinstance(featurizer, FeatureNetwork):
        return featurizer(images, with_stages=True)
    features = featurizer(images)
    return features, [features]


class _Drift(nn.Module):
    """The Gaussian loss of a stage's features around their start, with each channel's variance."""

    FIRST_VARIANCE, LEAST_VARIANCE = 0.1, 1e-5

    def __init__(self, channels: int) -> None:
        super().__init__()
        before_softplus = math.log(math.expm1(self.FIRST_VARIANCE - self.LEAST_VARIANCE))
        self.weight = nn.Parameter(torch.full((channels,), before_softplus))

    def forward(self, features: Tensor, start: Tensor) -> Tensor:
        all_but_channels = [0, *range(2, features.dim())]
        squares = (features - start).square().mean(all_but_channels, dtype=self.weight.dtype)
        variances = F.softplus(self.weight) + self.LEAST_VARIANCE
        return (squares / variances + variances.log()).mean() / 2


@register
@capturable
@distributable
class MIRO(ERM):
    """The features of each stage should stay near those of the network that it started as."""

    HPARAMS: ClassVar = {"miro_lambda": Hparam(0.1, power(10, -2, -1))}
    VARIANCE_RATE = 10  # times the learning rate

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        return {} if small_images else {"lr": Hparam(3e-5, choice(1e-5, 3e-5, 5e-5), above=0)}

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.start = copy.deepcopy(self.featurizer).requires_grad_(False).eval()
        _, stages = _features_and_stages(self.start, torch.zeros(1, *input_shape))
        self.drifts = nn.ModuleList(_Drift(stage.shape[1]) for stage in stages)
        self.optimizer.add_param_group(
            {"params": self.drifts.parameters(), "lr": self.VARIANCE_RATE * hparams["lr"]}
        )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.start.eval()
        return self

    def objective(self, minibatches: Minibatches) -> Terms:
        images, labels = join(minibatches)
        with torch.no_grad():
            _, starts = _features_and_stages(self.start, images)
        features, stages = _features_and_stages(self.featurizer, images)
        nll = F.cross_entropy(self.classifier(features), labels)
        drifts = [drift(*pair) for drift, *pair in zip(self.drifts, stages, starts, strict=True)]
        penalty = torch.stack(drifts).sum()
        return {"loss": nll + self.hparams["miro_lambda"] * penalty, "nll": nll, "penalty": penalty}
