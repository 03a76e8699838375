"""MUNIT's losses, for one direction of translation. Training adds up both directions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from munch import Munch
from torch import Tensor, nn

from munit.layers import instance_norm
from munit.networks import Generator
from munit.pixels import PixelRange
from munit.quality import appearance, edge_correlations, weighted_mean


@dataclass(frozen=True)
class Translation:
    source: Generator
    target: Generator
    images: Tensor
    content: Tensor
    style: Tensor
    output: Tensor

    @classmethod
    def make(
        cls, source: Generator, target: Generator, images: Tensor, style: Tensor
    ) -> "Translation":
        content = source.enc_content(images)
        return cls(source, target, images, content, style, target.decode(content, style))


class Batch(Protocol):
    """Where several processes share a batch: from this one's part to the whole, and back."""

    def gather(self, local: Tensor) -> Tensor: ...

    def share(self, items: Tensor) -> Tensor: ...


def _adversarial(scores: list[Tensor], target: float, gan_type: str) -> Tensor:
    criterion = F.mse_loss if gan_type == "lsgan" else F.binary_cross_entropy_with_logits
    losses = [criterion(score, torch.full_like(score, target)) for score in scores]
    return torch.stack(losses).sum()


def discriminator_loss(
    discriminator: nn.Module, real: Tensor, fake: Tensor, gan_type: str
) -> Tensor:
    on_real, on_fake = zip(
        *(s.chunk(2) for s in discriminator(torch.cat([real, fake]))), strict=True
    )
    return _adversarial(list(on_real), 1, gan_type) + _adversarial(list(on_fake), 0, gan_type)


def generator_losses(
    translation: Translation,
    discriminator: nn.Module,
    config: Munch,
    perceive: Callable[[Tensor], Tensor] | None = None,
    batch: Batch | None = None,
) -> dict[str, Tensor]:
    """The terms that the config gives a weight, unweighted, each named after its `NAME_w`."""
    source, target = translation.source, translation.target
    images, content, output = translation.images, translation.content, translation.output
    own_style = source.enc_style(images)
    losses = {
        "gan": _adversarial(discriminator(output), 1, config.dis.gan_type),
        "recon_x": F.l1_loss(source.decode(content, own_style), images),
    }
    if config.recon_s_w:
        losses["recon_s"] = F.l1_loss(target.enc_style(output), translation.style)
    if config.recon_c_w or config.recon_x_cyc_w:
        recovered = target.enc_content(output)
        losses["recon_c"] = F.l1_loss(recovered, content)
        if config.recon_x_cyc_w:
            losses["recon_x_cyc"] = F.l1_loss(source.decode(recovered, own_style), images)
    if perceive is not None:
        losses["vgg"] = F.mse_loss(perceive(output), perceive(images))

    return losses | _disentangling_losses(translation, own_style, config, batch)


def _disentangling_losses(
    translation: Translation, own_style: Tensor, config: Munch, batch: Batch | None
) -> dict[str, Tensor]:
    """Ours. Nothing in the paper's losses stops colour from settling in the content code."""
    gather, share = (batch.gather, batch.share) if batch else (torch.clone, torch.clone)
    images, losses = translation.images, {}
    if config.style_swap_w or config.style_prior_w:
        styles = gather(own_style.to(images.dtype))
    if config.style_swap_w:
        swapped = translation.source.decode(translation.content, share(styles.roll(1, 0)))
        wanted = gather(appearance(images)).roll(1, 0)
        spread = wanted.std(0).mean().clamp(min=0.01)
        losses["style_swap"] = F.l1_loss(appearance(swapped.to(images)), share(wanted)) / spread
    if config.style_prior_w:
        # Real styles start out nearly alike, and a swap of those teaches the decoder nothing.
        variance, mean = torch.var_mean(styles, dim=0)
        losses["style_prior"] = (mean.square() + ((variance + 1e-6).sqrt() - 1).square()).mean()
    if config.edge_w:
        losses["edge"] = 1 - weighted_mean(
            gather(edge_correlations(images, translation.output.to(images)))
        )
    return losses


def weighted_sum(losses: dict[str, Tensor], config: Munch) -> Tensor:
    return torch.stack([config[f"{name}_w"] * loss for name, loss in losses.items()]).sum()


class Perception(nn.Module):
    """Instance-normalised VGG-16 relu5_3, for the perceptual loss."""

    def __init__(self, pixel_range: str) -> None:
        import timm

        super().__init__()
        self.range, self.imagenet = PixelRange(pixel_range), PixelRange("imagenet")
        layers = timm.create_model("vgg16.tv_in1k", pretrained=True).get_submodule("features")
        self.layers = nn.Sequential(*list(layers.children())[:-1]).requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return instance_norm(self.layers(self.imagenet(self.range.to_pixels(images))))
