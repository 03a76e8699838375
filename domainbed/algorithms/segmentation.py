"""The U-Net: source-only, with MBDG's constraint, and with an adversary (Brion et al. 2021)."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.algorithms.base import Algorithm, Terms
from domainbed.algorithms.batch import Minibatches, join
from domainbed.algorithms.descent import cosine_decay, make_optimizer, minimise
from domainbed.algorithms.primal_dual import PrimalDual, Translating, divergence
from domainbed.algorithms.registry import capturable, distributable, register
from domainbed.algorithms.segmentation_loss import segmentation_loss
from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparam, Hparams, choice, one_of, power
from domainbed.networks.unet import NORMS, DomainClassifier, UNetwork


def reverse_gradient(features: Tensor, strength: Tensor) -> Tensor:
    """The identity forwards. Backwards, the gradient is multiplied by -strength."""
    constant = features.detach()
    return constant - strength * (features - constant)


@register
@capturable
@distributable
class UNet(Algorithm):
    TASK = "segmentation"
    HPARAMS: ClassVar = {
        "lr": Hparam(1e-3, power(10, -4, -2.5), above=0),
        "weight_decay": Hparam(0.0, power(10, -7, -4)),
        "batch_size": Hparam(2, choice(1, 2, 4), minimum=1),
        "cosine_decay": Hparam(True),
        "cross_entropy_weight": Hparam(1.0),
        "unet_levels": Hparam(5, minimum=2, maximum=8),
        "unet_width": Hparam(16, minimum=1),
        "unet_norm": Hparam("instance", form=one_of(*NORMS)),
        "unet_anisotropic": Hparam(True),
    }
    steps_taken: Tensor

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        self.num_channels = input_shape[0]
        self.network = UNetwork(input_shape, num_classes, hparams)
        self.register_buffer("steps_taken", torch.zeros((), dtype=torch.int64))
        self.optimizer = make_optimizer(self.network.parameters(), hparams)

    def objective(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] = ()) -> Terms:
        images, classes = join(minibatches)
        return {"loss": self._segmentation_loss(self.predict(images), classes)}

    def _segmentation_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        return segmentation_loss(logits, classes, self.hparams["cross_entropy_weight"])

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        terms = self.evaluate_objective(minibatches, unlabeled)
        decay = cosine_decay(self.steps_taken, self.total_steps)
        minimise(terms["loss"], self.optimizer, decay if self.hparams["cosine_decay"] else None)
        self.steps_taken += 1
        return terms

    def predict(self, x: Tensor) -> Tensor:
        return self.network(x)[0]


@register
@capturable
@distributable
class MBDG_UNet(PrimalDual, Translating, UNet):
    """Each voxel's prediction must stay near to that for a translation of its patch."""

    # The weight starts at 0, since a network that has not yet found the organs has nothing to keep.
    HPARAMS: ClassVar = {"mbdg_dual_init": Hparam(0.0)}
    # For a translator that moves voxels: it moves maps as in the latest translation.
    warp: Callable[[Tensor], Tensor] | None = None

    def objective(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] = ()) -> Terms:
        images, classes = join(minibatches)
        both = torch.cat([images, self.translate(images)])
        logits, translated_logits = self.predict(both).chunk(2)
        expected = logits.detach()
        distance = divergence(self.warp(expected) if self.warp else expected, translated_logits)
        loss = self._segmentation_loss(logits, classes) + self.dual_var * distance
        return {"loss": loss, "dist_reg": distance}


@register
@capturable
@distributable
class DANN_UNet(UNet):
    """Stage `lz` learns features from which a classifier cannot tell source from target."""

    CAN_ADAPT = ADAPTS = True
    SELECTION = "last"  # source validation can prefer a checkpoint from before the ramp
    HPARAMS: ClassVar = UNet.HPARAMS | {
        # 0 is the last stage, and -1 the decoder's first.
        "lz": Hparam(-1, choice(*range(1, 10)), minimum=-1),
        "lambda_max": Hparam(0.1, power(10, -2.5, 0)),
        # The share of the steps before the first epoch. An earlier push leads the U-Net astray.
        "lambda_delay": Hparam(0.5, below=1, former=0.0),
        "n_epochs": Hparam(100, minimum=1),
        "lambda_start_epoch": Hparam(0, choice(0, 10, 30)),
        # Its own rate: with no normalisation, larger steps kill the classifier's units.
        "domain_lr": Hparam(1e-3, power(10, -4.5, -3), above=0),
        "domain_width": Hparam(32, minimum=1),
    }

    def __init__(
        self, input_shape: Sequence[int], num_classes: int, num_domains: int, hparams: Hparams
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        stages = len(self.network.stages)
        self.stage = hparams["unet_levels"] + 1 if hparams["lz"] == -1 else hparams["lz"] or stages
        if self.stage > stages:
            raise UserError(
                f"lz must be at most {stages} with {hparams['unet_levels']} unet_levels"
            )
        if hparams["lambda_start_epoch"] >= hparams["n_epochs"]:
            raise UserError("lambda_start_epoch must be below n_epochs")
        self.domain_classifier = DomainClassifier(
            self.network, self.stage, input_shape[1:], hparams["domain_width"]
        )
        self.optimizer.add_param_group(
            {"params": self.domain_classifier.parameters(), "lr": hparams["domain_lr"]}
        )

    def reversal_strength(self) -> Tensor:
        """The steps after the delay are cut into `n_epochs` equal epochs, each with its lambda."""
        epochs, start = self.hparams["n_epochs"], self.hparams["lambda_start_epoch"]
        delay = int(self.hparams["lambda_delay"] * self.total_steps)
        epoch = (self.steps_taken - delay) * epochs // (self.total_steps - delay)
        return (self.hparams["lambda_max"] * (epoch - start) / (epochs - start)).clamp(min=0)

    def objective(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] = ()) -> Terms:
        images, classes = join(minibatches)
        both = torch.cat([images, *unlabeled])
        logits, features = self.network(both, self.stage, len(images))
        strength = self.reversal_strength()
        guesses = self.domain_classifier(reverse_gradient(features, strength))
        # Under self-training, the labelled patches after the first minibatch are the target's.
        sources = minibatches[0][0] if self.hparams.get("self_training") else images
        is_target = torch.arange(len(both), device=both.device) >= len(sources)
        organ_loss = self._segmentation_loss(logits, classes)
        domain_loss = F.binary_cross_entropy_with_logits(guesses, is_target.to(guesses.dtype))
        return {
            "loss": organ_loss + domain_loss,
            "segmentation_loss": organ_loss,
            "domain_loss": domain_loss,
            "domain_accuracy": ((guesses > 0) == is_target).float().mean(),
            "lambda": strength,
        }
