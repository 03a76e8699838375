"""Separating what tells the class from what tells the style or the domain."""

from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed import networks
from domainbed.algorithms import draws
from domainbed.algorithms.adversarial import domain_discriminator
from domainbed.algorithms.base import Algorithm, Terms
from domainbed.algorithms.batch import DomainBatch, Minibatches, join, same_pairs
from domainbed.algorithms.descent import make_optimizer, minimise
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.scheduled import Alternating
from domainbed.core.distributed import world
from domainbed.hyperparameters import MAX_DEPTH, Hparam, Hparams, choice, power


def _content_and_style(features: Tensor) -> tuple[Tensor, Tensor]:
    """An item's style is the mean and variance of its features; its content is what is left."""
    variance, mean = torch.var_mean(features, 1, keepdim=True)
    return (features - mean) / (variance + 1e-5).sqrt(), torch.cat([mean, variance], dim=1)


def _in_style(content: Tensor, style: Tensor) -> Tensor:
    mean, variance = style.split(1, dim=1)
    return content * (variance + 1e-5).sqrt() + mean


@register
@capturable
@distributable
class SagNet(Algorithm):
    """Classifies content in random styles, and makes style uninformative (Nam et al. 2021)."""

    HPARAMS: ClassVar = {"sag_w_adv": Hparam(0.1, power(10, -2, 1))}

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.network_f = networks.Featurizer(input_shape, hparams)
        head = self.network_f.n_outputs, num_classes, hparams["nonlinear_classifier"]
        self.network_c, self.network_s = networks.Classifier(*head), networks.Classifier(*head)
        self.optimizer = make_optimizer(
            [*self.network_f.parameters(), *self.network_c.parameters()], hparams
        )
        self.style_optimizer = make_optimizer(self.network_s.parameters(), hparams)

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        images, labels = join(minibatches)
        labels = world().gather(labels)
        count, device = len(labels), labels.device

        content, style = _content_and_style(world().gather(self.network_f(images)))
        share = draws.uniform(count, 1, device=device)
        blended_style = style[draws.permutation(count, device)].lerp(style, share)
        loss_c = F.cross_entropy(self.network_c(_in_style(content, blended_style)), labels)
        minimise(loss_c, self.optimizer)

        # One pass serves both remaining steps, since the first leaves the featurizer alone.
        content, style = _content_and_style(world().gather(self.network_f(images)))

        def classify_style(style: Tensor) -> Tensor:
            other_content = content.detach()[draws.permutation(count, device)]
            return self.network_s(_in_style(other_content, style))

        loss_s = F.cross_entropy(classify_style(style.detach()), labels)
        minimise(loss_s, self.style_optimizer)
        loss_adv = -self.hparams["sag_w_adv"] * classify_style(style).log_softmax(1).mean()
        minimise(loss_adv, self.optimizer)
        return {"loss_c": loss_c, "loss_s": loss_s, "loss_adv": loss_adv}

    def predict(self, x: Tensor) -> Tensor:
        return self.network_c(self.network_f(x))


def supervised_contrastive_loss(
    features: Tensor, labels: Tensor, temperature: float = 0.07, pair_weights: Tensor | float = 1
) -> Tensor:
    """Khosla et al. 2020, with the floors and normaliser of ADRMX."""
    directions = F.normalize(features)
    pair_weights = pair_weights * same_pairs(torch.zeros_like(labels))
    affinities = (directions @ directions.T / temperature).exp() * pair_weights
    log_chances = (affinities / (affinities.sum(1, keepdim=True) + 2e-5) + 1e-5).log()
    positives = same_pairs(labels)
    by_item = (log_chances * positives).sum(1) / positives.sum(1).clamp(min=1)
    return -by_item.sum() / (positives.any(1).sum() + 1)


@register
@capturable
@distributable
class ADRMX(Alternating):
    """Label features minus domain features should hide the domain (Demirel et al. 2023)."""

    HPARAMS: ClassVar = {
        "cnt_lambda": Hparam(1.0),
        "dclf_lambda": Hparam(1.0),
        "disc_lambda": Hparam(0.75),
        "rmxd_lambda": Hparam(1.0),
        "d_steps_per_g_step": Hparam(2, minimum=1),
        "beta1": Hparam(0.5, below=1),
        "mlp_depth": Hparam(9, choice(8, 9, 10), minimum=2, maximum=MAX_DEPTH),
        "lr": Hparam(3e-5, choice(2e-5, 3e-5, 4e-5, 5e-5), above=0),
    }
    UNUSED_HPARAMS = ("weight_decay", "nonlinear_classifier")

    @classmethod
    def dataset_hparams(cls, dataset: str, small_images: bool) -> dict[str, Hparam]:
        faster = {"lr": Hparam(3e-3, choice(5e-4, 1e-3, 2e-3, 3e-3), above=0)}
        return faster if small_images else {}

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.featurizer_label = networks.Featurizer(input_shape, hparams)
        self.featurizer_domain = networks.Featurizer(input_shape, hparams)
        width, betas = self.featurizer_label.n_outputs, (hparams["beta1"], 0.9)
        self.classifier_label_1, self.classifier_label_2, self.classifier_domain = (
            networks.Classifier(width, outputs, is_nonlinear=True)
            for outputs in (num_classes, num_classes, num_domains)
        )
        self.network = nn.Sequential(self.featurizer_label, self.classifier_label_1)
        self.optimizer = make_optimizer(self.parameters(), hparams, betas, weight_decay=0)
        self.discriminator = domain_discriminator(width, num_domains, hparams)
        self.discriminator_optimizer = make_optimizer(
            self.discriminator.parameters(), hparams, betas, weight_decay=0
        )

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        with torch.set_grad_enabled(not self.trains_discriminator()):
            batch = DomainBatch.gather(self.featurizer_label, self.classifier_label_1, minibatches)
            specific = world().gather(self.featurizer_domain(join(minibatches)[0]))
        invariant, labels, weights = batch.features - specific, batch.labels, self.hparams
        terms = {"loss_disc": F.cross_entropy(self.discriminator(invariant), batch.domains)}
        if self.trains_discriminator():
            minimise(terms["loss_disc"], self.discriminator_optimizer)
            return terms

        remixed = invariant + specific[draws.classmates(labels)]
        terms |= {
            "loss_cnt_int": supervised_contrastive_loss(batch.features, labels),
            "loss_cnt_final": supervised_contrastive_loss(invariant, labels),
            "loss_clf_int": batch.losses.mean(),
            "loss_clf_fin": F.cross_entropy(self.classifier_label_2(invariant), labels),
            "loss_dmn": F.cross_entropy(self.classifier_domain(specific), batch.domains),
            "loss_remixed": F.cross_entropy(self.classifier_label_1(remixed), labels),
        }
        total = (
            terms["loss_clf_int"]
            + terms["loss_clf_fin"]
            + weights["dclf_lambda"] * terms["loss_dmn"]
            + weights["rmxd_lambda"] * terms["loss_remixed"]
            + weights["cnt_lambda"] * (terms["loss_cnt_int"] + terms["loss_cnt_final"])
            - weights["disc_lambda"] * terms["loss_disc"]
        )
        minimise(total, self.optimizer)
        return {"loss_total": total, **terms}

    def predict(self, x: Tensor) -> Tensor:
        return self.network(x)
