"""What differs between the two datasets: their official recipes and metrics."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Recipe:
    image_size: int
    metric: str  # selects the epoch, on the OOD validation set
    domain_field: str  # the domains, for algorithms that need them
    group_field: str  # the rows of groups.csv
    defaults: dict[str, Any]  # of the flags
    domains_per_batch: int  # for the algorithms that have official settings
    official_hparams: dict[str, dict[str, Any]]  # by algorithm
    benchmark: str  # its name for `download`


def _official_hparams(dann_weight: float) -> dict[str, dict[str, Any]]:
    return {
        "IRM": {"irm_lambda": 1.0},
        "CORAL": {"mmd_gamma": 0.1},
        "DANN": {"lambda": dann_weight, "mlp_width": 1024},
    }


WITH_RANDAUGMENT = ("CORAL", "DANN")
_SHARED = {"architecture": "densenet", "batch_size": 32}
RECIPES = {
    "camelyon17": Recipe(
        96,
        "acc_avg",
        "hospital",
        "hospital",
        _SHARED
        | {"optim": "sgd", "lr": 1e-3, "weight_decay": 0.01, "n_epochs": 10}
        | {"lr_decay": 1.0, "pretrained": False},
        domains_per_batch=2,
        official_hparams=_official_hparams(dann_weight=0.1),
        benchmark="WILDSCamelyon",
    ),
    "fmow": Recipe(
        224,
        "acc_worst_region",
        "year",
        "region",
        _SHARED
        | {"optim": "adam", "lr": 1e-4, "weight_decay": 0.0, "n_epochs": 60}
        | {"lr_decay": 0.96, "pretrained": True},
        domains_per_batch=8,
        official_hparams=_official_hparams(dann_weight=1.0),
        benchmark="WILDSFMoW",
    ),
}

# For the synthetic stand-ins: small enough for a CPU, and tuned on them.
STAND_IN_DEFAULTS = {
    "architecture": "mnist_cnn",
    "image_size": 24,
    "optim": "adam",
    "lr": 2e-3,
    "weight_decay": 0.0,
    "n_epochs": 8,
    "mbdg_gamma": 0.005,
    "mbdg_dual_step_size": 0.5,
}
STAND_IN_HPARAMS = {"cnn_width": 16}
STAND_IN_TRANSLATOR = "stand-in"
