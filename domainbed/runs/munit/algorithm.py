"""MUNIT's training step, behind the interface that the loop calls."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from munch import Munch
from torch import Tensor, nn

from domainbed.algorithms.base import Algorithm, Terms
from domainbed.algorithms.batch import Minibatches
from domainbed.algorithms.descent import cosine_decay, minimise, stepwise_decay
from domainbed.algorithms.registry import capturable, distributable
from domainbed.core.distributed import world
from munit.losses import Perception, Translation, discriminator_loss, generator_losses, weighted_sum
from munit.networks import Discriminator
from munit.precision import MixedPrecision, autocast
from munit.translator import GeneratorPair

_INITIALISERS: dict[str, Callable[[Tensor], Any]] = {
    "kaiming": nn.init.kaiming_normal_,
    "gaussian": partial(nn.init.normal_, std=0.02),
    "xavier": partial(nn.init.xavier_normal_, gain=math.sqrt(2)),
    "orthogonal": partial(nn.init.orthogonal_, gain=math.sqrt(2)),
    "default": lambda weight: None,
}


def _initialise(network: nn.Module, scheme: str) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            _INITIALISERS[scheme](layer.weight)
            nn.init.zeros_(layer.bias)


@capturable
@distributable
class MUNIT(Algorithm, MixedPrecision):
    """`unlabeled` holds one batch for each generator, in the config's pixel range."""

    steps_taken: Tensor

    def __init__(self, channels: int, config: Munch) -> None:
        super().__init__((channels,), 0, 0, config)
        self.generators = pair = GeneratorPair(channels, config)
        self.streams = 1 if config.shared_generator else 2
        self.discriminators = nn.ModuleList(
            Discriminator(channels, config.dis) for _ in range(self.streams)
        )
        self.perception = Perception(config.pixel_range) if config.vgg_w else None
        self.register_buffer("steps_taken", torch.zeros((), dtype=torch.int64))

        _initialise(pair, config.init)
        _initialise(self.discriminators, "gaussian")
        for generator in {pair.a, pair.b}:
            generator.dec.start_faint()
        self.generator_optimizer, self.discriminator_optimizer = (
            torch.optim.Adam(
                network.parameters(),
                config.lr,
                (config.beta1, config.beta2),
                weight_decay=config.weight_decay,
            )
            for network in (pair, self.discriminators)
        )

    def train_step(self, minibatches: Minibatches, unlabeled: Sequence[Tensor] | None) -> Terms:
        assert unlabeled is not None
        # One set of translations serves both steps; the generators do not move in between.
        translations = self._translate_both_ways(unlabeled)
        adversary_loss = self._discriminator_loss(translations, real=unlabeled[::-1])
        decay = self._decay()
        minimise(adversary_loss, self.discriminator_optimizer, decay)
        losses = self._generator_losses(translations)
        loss = weighted_sum(losses, self.config)
        minimise(loss, self.generator_optimizer, decay)
        self.steps_taken += 1
        return {"loss": loss, "discriminator": adversary_loss, **losses}

    @property
    def config(self) -> Munch:
        return self.hparams

    def _translate_both_ways(self, streams: Sequence[Tensor]) -> list[Translation]:
        a, b = self.generators.a, self.generators.b
        with autocast(self.steps_taken, self.autocast_dtype):
            return [
                Translation.make(source, target, images, self._styles(images))
                for (source, target), images in zip([(a, b), (b, a)], streams, strict=False)
            ]

    def _styles(self, images: Tensor) -> Tensor:
        return world().randn(len(images), self.config.gen.style_dim, 1, 1, device=images.device)

    def _discriminator_loss(
        self, translations: list[Translation], real: Sequence[Tensor]
    ) -> Tensor:
        with autocast(self.steps_taken, self.autocast_dtype):
            losses = [
                discriminator_loss(network, images, fake.output.detach(), self.config.dis.gan_type)
                for network, images, fake in zip(
                    self.discriminators, real, translations, strict=True
                )
            ]
        return self.config.gan_w * torch.stack(losses).sum()

    def _generator_losses(self, translations: list[Translation]) -> Terms:
        with autocast(self.steps_taken, self.autocast_dtype):
            ways = [
                generator_losses(translation, network, self.config, self.perception, world())
                for translation, network in zip(translations, self.discriminators, strict=True)
            ]
        return {name: torch.stack([way[name] for way in ways]).sum() for name in ways[0]}

    def _decay(self) -> Tensor:
        config, step = self.config, self.steps_taken
        if config.lr_policy == "cosine":
            return cosine_decay(step, config.max_iter)
        factor = config.gamma if config.lr_policy == "step" else 1.0
        return stepwise_decay(step, factor, config.step_size)
