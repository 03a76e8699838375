"""The hyperparameters of the segmentation recipe. Reading them does not import SimpleITK."""

from typing import Any

from domainbed.datasets.scans import augmentation
from domainbed.hyperparameters import Form, Hparam, choice, one_of

ZSCORE_WITH_PADDING = "zscore_with_padding"
_NORMALISATIONS = ("auto", "local_rank", "rank", "ct", "zscore", ZSCORE_WITH_PADDING)


def _is_normalisation(value: Any) -> bool:
    methods = value if isinstance(value, list) else [value]
    return all(method in _NORMALISATIONS for method in methods)


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_window(value: Any) -> bool:
    numbers = isinstance(value, list) and all(type(item) in (int, float) for item in value)
    return numbers and len(value) == 2 and -1e30 < value[0] < value[1] < 1e30


# These change a prepared scan, and so belong to its key in the cache.
PREPROCESSING = {
    "normalisation": Hparam(
        "auto",
        form=Form(
            "auto, local_rank, rank, ct or zscore, or a list of these by channel", _is_normalisation
        ),
        former=ZSCORE_WITH_PADDING,
    ),
    "intensity_window": Hparam(None, form=Form("[lowest, highest]", _is_window)),
}
# Settings by name. They give way to those that the user gives.
PRESETS = {
    "brion": {  # Brion et al. 2021
        "unet_levels": 6,
        "unet_width": 16,
        "unet_norm": "none",
        "unet_anisotropic": False,
        "patch_size": [160, 160, 128],
        "batch_size": 1,
        "cross_entropy_weight": 0.0,
        "lr": 1e-4,
        "cosine_decay": False,
        "lz": 9,
        "lambda_delay": 0.0,
        "domain_width": 32,
        "domain_lr": 1e-4,
        "normalisation": "zscore",
        "one_piece_organs": [],
        "intensity_augmentation": False,
        "zoom": 0.15,
        "shift": 0.08,
    }
}
TRAINING = {
    "preset": Hparam(None, form=one_of(*PRESETS), is_condition=True),
    "translated_fraction": Hparam(0.0, maximum=1, is_condition=True),
    "self_training": Hparam(False, is_condition=True),
    "self_training_cases": Hparam(0.5, above=0, maximum=1),  # the most confident share
    "self_training_voxels": Hparam(0.9, maximum=1),  # the probability from which one is sure
    "foreground_fraction": Hparam(0.33, maximum=1),
    "one_piece_organs": Hparam(None, form=Form("a list of organs' names", _is_names), former=[]),
    "organs_have_sides": Hparam(
        None, form=Form("true or false", lambda value: isinstance(value, bool)), former=True
    ),
    **augmentation.HPARAMS,
}
DEFAULTS: dict[str, Any] = {"translator": ["bias_field", "curve", "gin"]}
PHANTOM_DEFAULTS = DEFAULTS | {
    "organs": ["bladder", "rectum", "prostate"],
    "spacing": [4.5, 4.5, 6.0],
    "unet_levels": 3,
    "unet_width": 8,
    "lr": 3e-3,
    "domain_width": 8,
    "lz": Hparam(-1, choice(1, 2, 3, 4, 5), minimum=-1),
}
