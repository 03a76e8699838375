"""The contrastive adversarial domain bottleneck (Ruan, Dubois and Maddison 2022)."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.algorithms.base import MINIMISED, FeatureClassifier, Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches, same_pairs
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.hyperparameters import Hparam, Hparams, choice

_BASE_TEMPERATURE = 0.07
_PROJECTED_WIDTH = 128


def log_sum_exp_where(mask: Tensor, scores: Tensor) -> Tensor:
    """By row. One with nothing selected gives a finite number, and so no NaN gradient."""
    return scores.masked_fill(~mask, -1e30).logsumexp(1)


@register
@capturable
@distributable
class CAD(FeatureClassifier):
    """An item's nearest neighbours should come from other domains."""

    HPARAMS: ClassVar = {
        "lmbda": Hparam(0.1, choice(1e-4, 1e-3, 0.01, 0.1, 1, 10, 100)),
        "temperature": Hparam(0.1, choice(0.05, 0.1), above=0),
        "is_normalized": Hparam(False),
        "is_project": Hparam(False),
        "is_flipped": Hparam(True),
    }

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.project: nn.Module = nn.Identity()
        if hparams["is_project"]:
            width = self.featurizer.n_outputs
            self.project = nn.Sequential(
                nn.Linear(width, width), nn.ReLU(), nn.Linear(width, _PROJECTED_WIDTH)
            )
            self.optimizer.add_param_group({"params": self.project.parameters()})

    def candidates(self, batch: DomainBatch) -> Tensor:
        """[i, j] is true where item j may be item i's neighbour."""
        return same_pairs(torch.zeros_like(batch.labels))

    def objective(self, minibatches: Minibatches) -> Terms:
        batch = self.forward_domains(minibatches)
        loss, bottleneck = batch.losses.mean(), self._bottleneck(batch)
        total = loss + self.hparams["lmbda"] * bottleneck
        return {MINIMISED: total, "clf_loss": loss, "bn_loss": bottleneck, "total_loss": total}

    def _bottleneck(self, batch: DomainBatch) -> Tensor:
        """Flipped, it raises the chance of another domain; otherwise it lowers that of its own."""
        temperature, is_flipped = self.hparams["temperature"], self.hparams["is_flipped"]
        points = self.project(batch.features)
        if self.hparams["is_normalized"]:
            points = F.normalize(points)
        scores, candidates = points @ points.T / temperature, self.candidates(batch)
        scores = scores - scores.detach().amax(1, keepdim=True)  # they can be in the thousands
        chosen = candidates & (same_pairs(batch.domains) != is_flipped)
        log_chance = log_sum_exp_where(chosen, scores) - log_sum_exp_where(candidates, scores)
        counts = chosen.any(1) & same_pairs(batch.labels).any(1)
        mean = log_chance.where(counts, 0).sum() / counts.sum().clamp(min=1)
        return (-mean if is_flipped else mean) * temperature / _BASE_TEMPERATURE


@register
@capturable
@distributable
class CondCAD(CAD):
    """The same, among the items of each class."""

    def candidates(self, batch: DomainBatch) -> Tensor:
        return same_pairs(batch.labels)
