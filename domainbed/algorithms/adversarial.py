"""Training features against a discriminator."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed import networks
from domainbed.algorithms import draws
from domainbed.algorithms.base import ERM, FeatureClassifier, Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches, group_numbers, join, one_hot
from domainbed.algorithms.descent import make_optimizer, minimise, optimisation_hparams
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Alternating
from domainbed.core.distributed import world
from domainbed.hyperparameters import (
    MAX_DEPTH,
    MAX_WIDTH,
    Hparam,
    Hparams,
    choice,
    one_of,
    power,
    uniform,
)


def domain_discriminator(num_features: int, num_domains: int, hparams: Hparams) -> nn.Module:
    discriminator = networks.MLP(num_features, num_domains, hparams)
    # Every process gives it the whole batch, and must draw the same masks.
    discriminator.dropout = nn.Dropout(hparams["mlp_dropout"])
    return discriminator


@register
@capturable
@distributable
class DANN(Alternating, FeatureClassifier):
    """Features should hide their domain (Ganin et al. 2016)."""

    HPARAMS: ClassVar = {
        "lambda": Hparam(1.0, power(10, -2, 2)),
        "weight_decay_d": Hparam(0.0, power(10, -6, -2)),
        "d_steps_per_g_step": Hparam(1, power(2, 0, 3), minimum=1),
        "grad_penalty": Hparam(0.0, power(10, -2, 1)),
        "beta1": Hparam(0.5, choice(0, 0.5), below=1),
        "mlp_width": Hparam(256, power(2, 6, 10), minimum=1, maximum=MAX_WIDTH),
        "mlp_depth": Hparam(3, choice(3, 4, 5), minimum=2, maximum=MAX_DEPTH),
        "mlp_dropout": Hparam(0.0, choice(0, 0.1, 0.5), below=1),
    }
    UNUSED_HPARAMS = ("lr", "weight_decay")
    CAN_ADAPT = True
    CONDITIONAL = False

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        shared = optimisation_hparams(small_images)
        return {
            "lr_g": shared["lr"],
            "lr_d": shared["lr"],
            "weight_decay_g": shared["weight_decay"],
        }

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        width, betas = self.featurizer.n_outputs, (hparams["beta1"], 0.9)
        generator = list(self.parameters())
        self.discriminator = domain_discriminator(width, num_domains, hparams)
        self.class_embeddings = nn.Embedding(num_classes, width).requires_grad_(self.CONDITIONAL)
        adversary = [*self.discriminator.parameters(), self.class_embeddings.weight]
        self.optimizer = make_optimizer(
            generator, hparams, betas, lr=hparams["lr_g"], weight_decay=hparams["weight_decay_g"]
        )
        self.discriminator_optimizer = make_optimizer(
            adversary, hparams, betas, lr=hparams["lr_d"], weight_decay=hparams["weight_decay_d"]
        )

    def objective(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] = ()) -> Terms:
        """That of the featurizer and the classifier. The discriminator has steps of its own."""
        batch = self.forward_domains(minibatches, unlabeled)
        disc_loss = self._discriminator_loss(batch)
        return {"loss": batch.losses.mean() - self.hparams["lambda"] * disc_loss}

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        if not self.trains_discriminator():
            terms = super().train_step(minibatches, unlabeled)
            return {"gen_loss" if name == "loss" else name: term for name, term in terms.items()}
        with torch.no_grad():
            batch = self.forward_domains(minibatches, unlabeled)
        disc_loss = self._discriminator_loss(batch)
        minimise(disc_loss, self.discriminator_optimizer)
        return {"disc_loss": disc_loss}

    def _discriminator_loss(self, batch: DomainBatch) -> Tensor:
        inputs = torch.cat([batch.features, *batch.target_features]).requires_grad_()
        domains = group_numbers([*batch.sizes, len(inputs) - sum(batch.sizes)], inputs.device)
        if self.CONDITIONAL:
            classes = self._classes(batch)
            inputs = inputs + classes @ self.class_embeddings.weight
        logits = self.discriminator(inputs)
        if batch.target_features:  # one more domain, whose logit is the others' zero
            logits = F.pad(logits, (0, 1))
        losses = F.cross_entropy(logits, domains, reduction="none")
        loss = losses.mean()
        if self.CONDITIONAL:  # every class counts alike
            loss = (losses @ classes / classes.sum(0).clamp(min=1)).mean()
        if weight := self.hparams["grad_penalty"]:
            (slopes,) = torch.autograd.grad(losses.sum(), inputs, create_graph=True)
            loss = loss + weight * slopes.square().sum(1).mean()
        return loss

    @torch.no_grad()
    def _classes(self, batch: DomainBatch) -> Tensor:
        """[item, class]: the label, or for an unlabelled image the predicted probabilities."""
        guesses = [self.classifier(features).softmax(1) for features in batch.target_features]
        return torch.cat([one_hot(batch.labels, self.class_embeddings.num_embeddings), *guesses])


@register
@capturable
@distributable
class CDANN(DANN):
    """The discriminator is told the class (Li, Tian et al. 2018)."""

    CONDITIONAL = True


@register
@capturable
@distributable
class URM(ERM):
    """Features should look like uniform noise (Krishnamachari, Ng and Foo 2024)."""

    OUTPUTS: ClassVar = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}
    DISCRIMINATOR_WIDTH = 100
    HPARAMS: ClassVar = {
        "urm": Hparam("adversarial", form=one_of("adversarial")),
        "urm_adv_lambda": Hparam(0.1, uniform(0, 0.2)),
        "urm_discriminator_label_smoothing": Hparam(0.0, maximum=0.5),
        "urm_discriminator_optimizer": Hparam("adam", form=one_of("adam", "sgd")),
        "urm_discriminator_hidden_layers": Hparam(1, choice(1, 2, 3), maximum=MAX_DEPTH),
        "urm_generator_output": Hparam("tanh", choice("tanh", "relu"), form=one_of(*OUTPUTS)),
        "urm_discriminator_lr": Hparam(5e-5, power(10, -6, -4.5), above=0),
    }

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        faster = {"urm_discriminator_lr": Hparam(1e-3, power(10, -5.5, -3.5), above=0)}
        return faster if small_images else {}

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.squash = self.OUTPUTS[hparams["urm_generator_output"]]()
        parts = {"0": self.featurizer, "squash": self.squash, "1": self.classifier}
        self.network = nn.Sequential(OrderedDict(parts))
        self.discriminator, inputs = nn.Sequential(), self.featurizer.n_outputs
        for layer in range(1, hparams["urm_discriminator_hidden_layers"] + 2):
            self.discriminator.add_module(
                f"dense{layer}", nn.Linear(inputs, self.DISCRIMINATOR_WIDTH)
            )
            self.discriminator.add_module(f"activation{layer}", nn.LeakyReLU())
            inputs = self.DISCRIMINATOR_WIDTH
        self.discriminator.add_module("output", nn.Linear(inputs, 1))
        self.discriminator_optimizer = make_optimizer(
            self.discriminator.parameters(),
            hparams,
            optimizer=hparams["urm_discriminator_optimizer"],
            lr=hparams["urm_discriminator_lr"],
            momentum=0.9,
        )

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        images, labels = join(minibatches)
        features, labels = map(world().gather, (self.squash(self.featurizer(images)), labels))
        weight = self.hparams["urm_adv_lambda"]
        loss = F.cross_entropy(self.classifier(features), labels)
        loss = loss + weight * self._discriminator_loss(features, as_noise=True, smoothing=0)
        minimise(loss, self.optimizer)

        noise = draws.uniform(*features.shape, device=features.device)
        if isinstance(self.squash, nn.Tanh):
            noise = 2 * noise - 1
        smoothing = self.hparams["urm_discriminator_label_smoothing"]
        on_noise = self._discriminator_loss(noise, as_noise=True, smoothing=smoothing)
        on_features = self._discriminator_loss(
            features.detach(), as_noise=False, smoothing=smoothing
        )
        minimise(on_noise + weight * on_features, self.discriminator_optimizer)
        return {"loss": loss}

    def _discriminator_loss(self, points: Tensor, as_noise: bool, smoothing: float) -> Tensor:
        """The discriminator's loss, against labels that are each up to `smoothing` from certain."""
        logits = self.discriminator(points)
        offsets = smoothing * draws.uniform(*logits.shape, device=logits.device)
        return F.binary_cross_entropy_with_logits(logits, 1 - offsets if as_noise else offsets)
