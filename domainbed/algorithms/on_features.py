"""What changes for an algorithm when the backbone is frozen."""

from dataclasses import replace

from domainbed.algorithms.adversarial import DANN, URM
from domainbed.algorithms.alignment import Aligning
from domainbed.algorithms.context import ARM
from domainbed.algorithms.contrastive import CAD
from domainbed.algorithms.disentangling import ADRMX, SagNet
from domainbed.algorithms.invariance import IB_ERM
from domainbed.algorithms.miro import MIRO
from domainbed.algorithms.transfer import TRM, Transfer
from domainbed.core.errors import UserError
from domainbed.hyperparameters import MAX_WIDTH, Hparam, Hparams, power

# Their penalties act only on features. With no layer to train there, they would be ERM.
_SHAPE_FEATURES = (Aligning, DANN, URM, CAD, SagNet, ADRMX, IB_ERM, Transfer, TRM)
_NEED_THE_BACKBONE = {ARM: "it adds a channel to the images", MIRO: "it regularises the backbone"}
_ADAPTER_WIDTH = 32
MAX_VIEWS = 64
_RATE = Hparam(1e-3, power(10, -4, -2), above=0)
_RATES = ("lr", "lr_g", "lr_d", "linear_lr")
_OF_THE_BACKBONE = (
    "data_augmentation",
    "resnet_dropout",
    "vit_dropout",
    "vit_attn_tune",
    "lora_rank",
)


def frozen_declarations(algorithm: type, declared: dict[str, Hparam]) -> dict[str, Hparam]:
    """The hyperparameters that a frozen backbone adds, or gives other defaults."""
    adapter_width = _ADAPTER_WIDTH if issubclass(algorithm, _SHAPE_FEATURES) else 0
    return {
        "adapter_width": Hparam(adapter_width, maximum=MAX_WIDTH),
        "translated_views": Hparam(1, minimum=1, maximum=MAX_VIEWS),
        **{name: _RATE for name in _RATES if name in declared},
        **{
            name: replace(declared[name], default=declared[name].kind(0), draw=None)
            for name in _OF_THE_BACKBONE
            if name in declared
        },
    }


def check_works_on_features(algorithm: type, hparams: Hparams) -> None:
    name = algorithm.__name__
    for kind, reason in _NEED_THE_BACKBONE.items():
        if issubclass(algorithm, kind):
            raise UserError(f"{name} cannot work with a frozen backbone: {reason}")
    if issubclass(algorithm, _SHAPE_FEATURES) and not hparams["adapter_width"]:
        raise UserError(f"{name} shapes features, so frozen ones need an adapter_width above 0")
    if settings := list(filter(hparams.get, _OF_THE_BACKBONE)):
        raise UserError(f"{settings[0]} cannot act on a frozen backbone, which sees an image once")
    if not hparams["pretrained"]:
        raise UserError("a frozen backbone needs pretrained weights")
