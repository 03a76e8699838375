"""MUNIT's YAML configs. The original's are read as they are."""

import difflib
import math
from pathlib import Path
from typing import Any

import yaml
from munch import Munch, munchify

from munit.errors import MunitError
from munit.layers import ACTIVATIONS, NORMS, PADDING_MODES
from munit.pixels import PIXEL_RANGES

SHIPPED_CONFIGS = Path(__file__).parent / "configs"

_DEFAULTS: dict[str, Any] = {
    "max_iter": 1_000_000,
    "snapshot_save_iter": 10_000,
    "display_size": 16,
    "batch_size": 1,
    "lr": 1e-4,
    "beta1": 0.5,
    "beta2": 0.999,
    "weight_decay": 1e-4,
    "init": "kaiming",
    "lr_policy": "step",
    "step_size": 100_000,
    "gamma": 0.5,
    "gan_w": 1.0,
    "recon_x_w": 10.0,
    "recon_s_w": 1.0,
    "recon_c_w": 1.0,
    "recon_x_cyc_w": 0.0,
    "vgg_w": 0.0,
    "input_dim_a": None,
    "input_dim_b": None,
    "gen": {
        "dim": 64,
        "mlp_dim": 256,
        "style_dim": 8,
        "n_downsample": 2,
        "n_res": 4,
        "activ": "relu",
        "pad_type": "reflect",
    },
    "dis": {
        "dim": 64,
        "n_layer": 4,
        "num_scales": 3,
        "norm": "none",
        "activ": "lrelu",
        "gan_type": "lsgan",
        "pad_type": "reflect",
    },
    # Ours. At these defaults, training is the original's.
    "pixel_range": None,
    "shared_generator": False,
    "style_swap_w": 0.0,
    "style_prior_w": 0.0,
    "edge_w": 0.0,
    "min_diversity": 0.3,
    "min_content": 0.3,
}
# The original's data loading and logging, which the dataset and the loop decide here.
_UNUSED_PREFIXES = ("data_", "new_size", "crop_image_", "image_", "log_iter", "num_workers", "vgg_")
_CHOICES: dict[str, Any] = {
    "activ": ACTIVATIONS,
    "pad_type": PADDING_MODES,
    "pixel_range": PIXEL_RANGES,
}
# Checked only for training, so that a generator loads however it was trained.
_TRAINING_CHOICES: dict[str, Any] = {
    "init": ("kaiming", "gaussian", "xavier", "orthogonal", "default"),
    "lr_policy": ("step", "constant", "cosine"),
    "norm": NORMS,
    "gan_type": ("lsgan", "nsgan"),
}


def load_config(path: str | Path) -> Munch:
    """A config with every key present, in its proper type."""
    try:
        given = yaml.safe_load(Path(path).read_bytes())
        if not isinstance(given, dict) or "gen" not in given:
            raise MunitError("it has no `gen` section, so it is not a MUNIT config")
        return munchify(_section(given, _DEFAULTS, ""))
    except OSError as error:
        raise MunitError(f"cannot read the config {path}: {error.strerror}") from error
    except (yaml.YAMLError, MunitError) as error:
        raise MunitError(f"{path}: {' '.join(str(error).split())}") from error


def dump_config(config: Munch) -> str:
    return yaml.safe_dump(config.toDict(), sort_keys=False)


def check_trainable(config: Munch) -> None:
    for key, choices in _TRAINING_CHOICES.items():
        _choice(key, (config | config.dis)[key], choices)
    if max(config.beta1, config.beta2) >= 1:
        raise MunitError("beta1 and beta2 must be below 1")
    if (config.style_swap_w or config.style_prior_w) and config.batch_size < 2:
        raise MunitError("style_swap_w and style_prior_w need a batch_size of at least 2")


def _section(given: Any, defaults: dict[str, Any], prefix: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise MunitError(f"`{prefix[:-1]}` must be a section of keys and values")
    for key in map(str, given):
        if key not in defaults and not key.startswith(_UNUSED_PREFIXES):
            for meant in difflib.get_close_matches(key.lower(), defaults, n=1, cutoff=0.8):
                if meant not in given:
                    raise MunitError(f"unknown key `{prefix}{key}`; did you mean `{meant}`?")
    return {
        key: _section(given.get(key, {}), default, f"{key}.")
        if isinstance(default, dict)
        else _value(prefix, key, given.get(key, default), default)
        for key, default in defaults.items()
    }


def _value(prefix: str, key: str, value: Any, default: Any) -> Any:
    if value is None and default is None:
        return None
    if key == "pixel_range" and isinstance(value, list):  # unquoted, YAML reads [0, 1] as a list
        value = str(value).replace(".0", "")
    if key in _CHOICES:
        return _choice(prefix + key, value, _CHOICES[key])
    if isinstance(default, bool):
        return _choice(key, value, (True, False))
    if isinstance(default, str):
        return str(value).lower().strip()

    try:
        number = float(str(value))  # YAML reads 1e-4 as text
    except ValueError:
        number = math.nan
    if isinstance(default, float):
        if not 0 <= number < math.inf:
            raise MunitError(f"`{prefix}{key}` must be a number of at least 0, not {value!r}")
        return number
    least = 0 if key == "n_downsample" else 1
    if not (number.is_integer() and number >= least):
        raise MunitError(f"`{prefix}{key}` must be a whole number from {least} up, not {value!r}")
    return int(number)


def _choice(key: str, value: Any, choices: Any) -> Any:
    for choice in choices:
        if str(choice).replace(" ", "").lower() == str(value).replace(" ", "").lower():
            return choice
    raise MunitError(f"`{key}` must be one of {' | '.join(map(str, choices))}, not {value!r}")
