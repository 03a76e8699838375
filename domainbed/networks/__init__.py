"""Featurizers and classifiers, under DomainBed's names."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor, nn
from torch.nn import Identity

from domainbed.core.errors import UserError
from domainbed.core.names import find_name
from domainbed.hyperparameters import Hparams
from domainbed.networks.base import FeatureNetwork
from domainbed.networks.frozen import FrozenFeatures
from domainbed.networks.lora import no_attention
from domainbed.networks.pretrained import DinoV2, ResNet, published_backbone
from domainbed.networks.small import MLP, MNIST_CNN, ContextNet
from domainbed.networks.wide_resnet import WideResNet

__all__ = [
    "MLP",
    "MNIST_CNN",
    "Classifier",
    "ContextNet",
    "DinoV2",
    "FeatureNetwork",
    "Featurizer",
    "FrozenFeatures",
    "Identity",
    "ResNet",
    "WholeFish",
    "WideResNet",
    "backbone_name",
]

OWN_BACKBONES = ("mlp", "mnist_cnn", "wide_resnet")


def backbone_name(input_shape: Sequence[int], hparams: Hparams) -> str:
    """The network that the hyperparameters name, or else the usual one for the input's size."""
    named = hparams.get("backbone")
    switches = [key for key in ("backbone", "resnet18", "resnet50_augmix") if hparams.get(key)]
    if bool(hparams.get("vit")) != bool(hparams.get("dinov2")):
        raise UserError("set both vit and dinov2, or name another transformer with backbone")
    if hparams.get("vit"):
        switches.append("vit")
    if len(switches) > 1:
        raise UserError(f"{' and '.join(switches)} each choose a network; set only one")

    if named:
        return find_name(named, OWN_BACKBONES) or named
    if len(input_shape) == 1:
        return "mlp"
    side = max(input_shape[1:])
    if switches or side > 32:
        return published_backbone(hparams)
    return "wide_resnet" if side == 32 else "mnist_cnn"


def Featurizer(
    input_shape: Sequence[int], hparams: Hparams
) -> FeatureNetwork | MLP | FrozenFeatures:
    if hparams.get("freeze_backbone"):
        return FrozenFeatures(input_shape[-1], hparams["adapter_width"])
    name = backbone_name(input_shape, hparams)
    if hparams.get("lora_rank") and name in OWN_BACKBONES:
        raise no_attention(name)
    match name:
        case "mlp":
            return MLP(math.prod(input_shape), hparams["mlp_width"], hparams)
        case "mnist_cnn":
            return MNIST_CNN(input_shape, hparams.get("cnn_width", 64))
        case "wide_resnet":
            return WideResNet(input_shape)
        case _:
            return (DinoV2 if hparams.get("vit") else ResNet)(input_shape, hparams)


def Classifier(in_features: int, out_features: int, is_nonlinear: bool = False) -> nn.Module:
    if not is_nonlinear:
        return nn.Linear(in_features, out_features)
    return nn.Sequential(
        nn.Linear(in_features, in_features // 2),
        nn.ReLU(),
        nn.Linear(in_features // 2, in_features // 4),
        nn.ReLU(),
        nn.Linear(in_features // 4, out_features),
    )


class WholeFish(nn.Module):
    """A featurizer and a classifier as one module."""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        hparams: Hparams,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        featurizer = Featurizer(input_shape, hparams)
        classifier = Classifier(featurizer.n_outputs, num_classes, hparams["nonlinear_classifier"])
        self.net = nn.Sequential(featurizer, classifier)
        if weights is not None:
            self.reset_weights(weights)

    def reset_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)
