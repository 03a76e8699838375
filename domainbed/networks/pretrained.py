"""Backbones from timm."""

from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.core.errors import UserError
from domainbed.hyperparameters import Hparams
from domainbed.networks.base import Dropout, FeatureNetwork
from domainbed.networks.lora import add_lora
from domainbed.networks.timm_models import create_model
from munit.pixels import IMAGENET_MEAN, IMAGENET_STD

_SAFE_SIDE = 128  # smaller images can be pooled away to nothing


def published_backbone(hparams: Hparams) -> str:
    """`tv_in1k` are torchvision's V1 weights, which DomainBed's published tables used."""
    if hparams.get("vit"):
        return "vit_base_patch14_dinov2.lvd142m"
    if hparams.get("resnet50_augmix"):
        return "resnet50.ram_in1k"
    return "resnet18.tv_in1k" if hparams.get("resnet18") else "resnet50.tv_in1k"


def _repeat_input_channels(network: nn.Module, channels: int) -> None:
    """As in DomainBed, input channel i gets the filters of channel i mod 3."""
    first = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    first.weight = nn.Parameter(first.weight.detach()[:, torch.arange(channels) % 3])
    first.in_channels = channels


class ResNet(FeatureNetwork):
    """A ResNet, or any timm model that `backbone` names, without its last layer."""

    DROPOUT = "resnet_dropout"
    USES_TIMMS_HEAD = True
    input_scale: Tensor
    input_shift: Tensor

    def __init__(self, input_shape: Sequence[int], hparams: Hparams) -> None:
        super().__init__()
        name = hparams.get("backbone") or published_backbone(hparams)
        # Models that were stored without `fit_patches` did not resize.
        self.network, self.sides = create_model(
            name,
            input_shape[1:],
            hparams.get("pretrained", True),
            hparams.get("fit_patches", False),
        )
        self.resizes = self.sides != tuple(input_shape[1:])
        self.n_outputs = getattr(self.network, "head_hidden_size", self.network.num_features)
        self.dropout = Dropout(hparams.get(self.DROPOUT, 0.0))
        # Random weights have no statistics worth freezing.
        self.freeze_bn = hparams.get("freeze_bn", True) and hparams.get("pretrained", True)
        if input_shape[0] != 3:
            _repeat_input_channels(self.network, input_shape[0])
        if rank := hparams.get("lora_rank"):
            add_lora(self.network, rank, name)

        # Datasets normalise with ImageNet's statistics; some weights were trained with others.
        mean, std = (tuple(self.network.pretrained_cfg[key]) for key in ("mean", "std"))
        self.renormalises = input_shape[0] == 3 and (mean, std) != (IMAGENET_MEAN, IMAGENET_STD)
        if self.renormalises:
            given_mean, given_std, own_mean, own_std = torch.tensor(
                [IMAGENET_MEAN, IMAGENET_STD, mean, std]
            )[..., None, None]
            self.register_buffer("input_scale", given_std / own_std, persistent=False)
            self.register_buffer("input_shift", (given_mean - own_mean) / own_std, persistent=False)
        if min(input_shape[1:]) < _SAFE_SIDE:
            self._check_fits(name, input_shape)
        self.train()

    def _check_fits(self, name: str, input_shape: Sequence[int]) -> None:
        try:
            with torch.no_grad():
                self.eval().features(torch.zeros(1, *input_shape))
        except (AssertionError, RuntimeError, ValueError) as error:
            raise UserError(
                f"{name} cannot take images of {input_shape[-1]} px: {error}"
            ) from error

    def _as_expected(self, x: Tensor) -> Tensor:
        if self.renormalises:
            x = x * self.input_scale + self.input_shift
        return F.interpolate(x, self.sides, mode="bilinear") if self.resizes else x

    def _before_dropout(self, x: Tensor) -> Tensor:
        return self.network(x)

    def features(self, x: Tensor) -> Tensor:
        return self.dropout(self._before_dropout(self._as_expected(x)))

    def features_and_stages(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A convolutional network's stages, or four evenly spaced blocks of a transformer."""
        x = self._as_expected(x)
        if not (self.USES_TIMMS_HEAD and hasattr(self.network, "forward_intermediates")):
            features = self._before_dropout(x)
            return self.dropout(features), [features]
        count = len(self.network.feature_info)
        indices = [count * quarter // 4 - 1 for quarter in (1, 2, 3, 4)] if count > 5 else None
        last, stages = self.network.forward_intermediates(x, indices=indices)
        return self.dropout(self.network.forward_head(last)), stages

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.freeze_bn:
            for module in self.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self


class DinoV2(ResNet):
    """The class tokens of the last four blocks, and the last block's mean patch token."""

    DROPOUT = "vit_dropout"
    USES_TIMMS_HEAD = False

    def __init__(self, input_shape: Sequence[int], hparams: Hparams) -> None:
        super().__init__(input_shape, hparams)
        self.n_outputs *= 5
        if hparams.get("vit_attn_tune"):
            if hparams.get("lora_rank"):
                raise UserError("vit_attn_tune and lora_rank each choose what trains; set only one")
            for name, parameter in self.network.named_parameters():
                parameter.requires_grad_(".attn." in name)

    def _before_dropout(self, x: Tensor) -> Tensor:
        blocks = self.network.get_intermediate_layers(x, 4, return_prefix_tokens=True, norm=True)
        class_tokens = [prefix[:, 0] for _, prefix in blocks]
        last_patches, _ = blocks[-1]
        return torch.cat([*class_tokens, last_patches.mean(1)], dim=1)
