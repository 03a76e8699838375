"""DomainBed's algorithm interface, and ERM, which most algorithms extend."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from domainbed import networks
from domainbed.algorithms.batch import DomainBatch, Minibatches, join
from domainbed.algorithms.descent import make_optimizer, minimise
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.core.distributed import world
from domainbed.hyperparameters import Hparam, Hparams

Terms = dict[str, Tensor]
MINIMISED = "_minimised"  # the key of an objective that is not among the recorded terms


class Algorithm(nn.Module):
    """Override `predict`, and `train_step` or DomainBed's `update`."""

    TASK = "classification"
    HPARAMS: ClassVar[dict[str, Hparam]] = {}
    SELECTION = "validation"
    CAN_ADAPT = False  # it reads unlabelled target images, if it is given any
    ADAPTS = False  # it cannot do without them
    COMPILABLE = True  # compiled networks cannot be differentiated twice
    MIN_BATCH_SIZE = 1
    UNUSED_HPARAMS: ClassVar[Sequence[str]] = ()  # declared because DomainBed declares them

    # Set this if a prediction depends on the other images of its batch.
    prediction_batch_size: int | None = None

    # The loop sets these.
    total_steps: int
    keep_terms_on_device = False  # turning a term into a Python number would wait for the device

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__()
        self.hparams = hparams

    @classmethod
    def declare_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        """Override this where they depend on the dataset."""
        return cls.HPARAMS

    def update(
        self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None = None
    ) -> dict[str, Any]:
        """Take one step on one (x, y) per training domain, and return the numbers to record."""
        terms = self.train_step(minibatches, unlabeled)
        values = world().mean(torch.stack([term.detach() for term in terms.values()]))
        return dict(
            zip(terms, values if self.keep_terms_on_device else values.tolist(), strict=True)
        )

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        raise NotImplementedError

    def predict(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class FeatureClassifier(Algorithm):
    """A featurizer, a classifier on top, and one optimizer that minimises `objective`."""

    optimizer: Optimizer

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.featurizer = networks.Featurizer(input_shape, hparams)
        self.classifier = self.make_classifier(self.featurizer.n_outputs, num_classes)
        self.optimizer = make_optimizer(self.parameters(), hparams)

    def make_classifier(self, num_features: int, num_classes: int) -> nn.Module:
        return networks.Classifier(num_features, num_classes, self.hparams["nonlinear_classifier"])

    def objective(self, minibatches: Minibatches) -> Terms:
        """Named terms to record. `MINIMISED` is minimised, or without it the one called `loss`."""
        images, labels = join(minibatches)
        return {"loss": F.cross_entropy(self.predict(images), labels)}

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        terms = self.objective(minibatches)
        minimise(terms.pop(MINIMISED) if MINIMISED in terms else terms["loss"], self.optimizer)
        return terms

    def forward_domains(
        self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None = None
    ) -> DomainBatch:
        return DomainBatch.gather(self.featurizer, self.classifier, minibatches, unlabeled or ())

    def predict(self, x: Tensor) -> Tensor:
        return self.classifier(self.featurizer(x))


@register
@capturable
@distributable
class ERM(FeatureClassifier):
    """Empirical risk minimisation. To minimise something else, override `objective`."""

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.network = nn.Sequential(self.featurizer, self.classifier)

    def predict(self, x: Tensor) -> Tensor:
        return self.network(x)
