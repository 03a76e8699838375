"""DomainBed's algorithm interface, and ERM, which most algorithms extend."""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from domainbed import networks
from domainbed.algorithms.batch import DomainBatch, Minibatches, join
from domainbed.algorithms.descent import make_optimizer, minimise
from domainbed.algorithms.overrides import lacks_name, refuse_unread_overrides, unread_names
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, Hparams

Terms = dict[str, Tensor]
MINIMISED = "_minimised"  # the key of an objective that is not among the recorded terms
PENALTY = "_penalty"  # the key of a term that is added to `loss`, and not recorded


def split_objective(terms: Terms) -> tuple[Tensor, Terms]:
    """What to minimise, and the terms to record."""
    recorded = {name: term for name, term in terms.items() if name not in (MINIMISED, PENALTY)}
    if MINIMISED in terms:
        return terms[MINIMISED], recorded
    if "loss" not in terms:
        raise UserError(f"objective must return a term called loss, and returned {list(terms)}")
    return terms["loss"] + terms[PENALTY] if PENALTY in terms else terms["loss"], recorded


class Algorithm(nn.Module):
    """Override `predict`, and `train_step` or DomainBed's `update`."""

    TASK = "classification"
    HPARAMS: ClassVar[dict[str, Hparam]] = {}  # a subclass's are added to its parents'
    _own_hparams: ClassVar[dict[str, Hparam]]
    SELECTION = "validation"
    CAN_ADAPT = False  # it reads unlabelled target images, if it is given any
    ADAPTS = False  # it cannot do without them
    COMPILABLE = True  # compiled networks cannot be differentiated twice
    MIN_BATCH_SIZE = 1
    UNUSED_HPARAMS: ClassVar[Sequence[str]] = ()  # declared because DomainBed declares them

    # Set this if a prediction depends on the other images of its batch.
    prediction_batch_size: int | None = None

    objective: Callable[..., Terms]  # (minibatches, unlabeled=()), if the step minimises one loss

    # The loop sets these.
    total_steps: int
    keep_terms_on_device = False  # turning a term into a Python number would wait for the device

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__()
        self.hparams = hparams

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._own_hparams = vars(cls).get("HPARAMS", {})
        cls.HPARAMS = {}
        for base in reversed(cls.__mro__):
            cls.HPARAMS |= vars(base).get("_own_hparams", vars(base).get("HPARAMS", {}))

    if not TYPE_CHECKING:  # there, it would make every attribute valid

        def __getattr__(self, name: str) -> Any:
            try:
                return super().__getattr__(name)
            except AttributeError:
                if parent := unread_names(type(self)).get(name):
                    raise lacks_name(parent, name) from None
                raise

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        """Override this for those that depend on the dataset."""
        return {}

    @classmethod
    def declare_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        """`HPARAMS`, as the dataset changes them. What a later subclass declares stands."""
        owner = next(base for base in cls.__mro__ if "dataset_hparams" in vars(base))
        inherited = vars(owner)["HPARAMS"]
        later = {name: own for name, own in cls.HPARAMS.items() if own is not inherited.get(name)}
        return cls.HPARAMS | cls.dataset_hparams(dataset, small_images) | later

    def update(
        self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None = None
    ) -> dict[str, Any]:
        """Take one step on one (x, y) per training domain, and return the numbers to record."""
        refuse_unread_overrides(self)
        terms = self.train_step(minibatches, unlabeled)
        values = world().mean(torch.stack([term.detach() for term in terms.values()]))
        return dict(
            zip(terms, values if self.keep_terms_on_device else values.tolist(), strict=True)
        )

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        raise NotImplementedError

    def evaluate_objective(
        self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None
    ) -> Terms:
        """Call `objective`, which needs a second parameter only in order to adapt."""
        if not (unlabeled and self.CAN_ADAPT):
            return self.objective(minibatches)
        if len(inspect.signature(self.objective).parameters) < 2:
            raise UserError(
                f"to adapt, {type(self).__name__} needs objective(self, minibatches, unlabeled=())"
            )
        return self.objective(minibatches, unlabeled)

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
        """Named terms to record. `loss` is minimised, unless `MINIMISED` is among them."""
        images, labels = join(minibatches)
        return {"loss": F.cross_entropy(self.predict(images), labels)}

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        loss, terms = split_objective(self.evaluate_objective(minibatches, unlabeled))
        minimise(loss, self.optimizer)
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
