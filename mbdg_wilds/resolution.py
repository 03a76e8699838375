"""Completing the trainer's flags from a dataset's recipe, and turning them into hyperparameters."""

from dataclasses import replace
from typing import Any

from domainbed import hparams_registry
from domainbed.algorithms import algorithm_name, get_algorithm_class
from domainbed.core.errors import UserError
from domainbed.core.plugins import as_json_values
from domainbed.hparams_registry import Declarations
from domainbed.hyperparameters import Hparams
from domainbed.runs.resolution import with_hparams, with_stored_flags
from domainbed.runs.stored import StoredRun
from domainbed.translators.stain import Stain
from mbdg_wilds.config import WildsConfig
from mbdg_wilds.data import WILDS
from mbdg_wilds.recipes import RECIPES, STAND_IN_DEFAULTS, STAND_IN_HPARAMS, STAND_IN_TRANSLATOR

# wilds' and the original trainer's ImageNet weights are torchvision's V1.
_ARCHITECTURES = {
    "densenet": "densenet121.tv_in1k",
    "resnet18": "resnet18.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
}
_HPARAM_BY_FLAG = {
    "optim": "optimizer",
    "lr": "lr",
    "momentum": "momentum",
    "weight_decay": "weight_decay",
    "pretrained": "pretrained",
    "mbdg_gamma": "mbdg_gamma",
    "mbdg_dual_step_size": "mbdg_dual_step_size",
    "dual_var_init_val": "mbdg_dual_init",
    "mbdg_static_lam_dist": "mbdg_lam_dist",
    "mbdg_num_steps": "mbdg_num_translations",
    "model_path": "mbdg_model_path",
    "munit_config_path": "mbdg_config_path",
}
_FROM_RECIPE = {"lr_g": "lr", "lr_d": "lr", "weight_decay_g": "weight_decay"}  # DANN's
# Of --hparams: what the flags decide, or the official recipe leaves out.
_NOT_HPARAMS = {"batch_size", "backbone", "class_balanced", "data_augmentation", "lars"}


def resolve(config: WildsConfig) -> WildsConfig:
    config = replace(config, algorithm=algorithm_name(config.algorithm))
    if get_algorithm_class(config.algorithm).TASK != "classification":
        raise UserError(f"{as_json_values(config.algorithm)} is not a classifier")
    config, stored = with_stored_flags(config)

    recipe = RECIPES[config.dataset]
    defaults: dict[str, Any] = recipe.defaults | {"image_size": recipe.image_size}
    if config.stand_in:
        defaults |= STAND_IN_DEFAULTS | ({"image_size": 32} if config.architecture else {})
    defaults = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    seed = config.seed if "seed" in config.given else config.trial_seed
    official = config.official_recipe is not False and config.algorithm in recipe.official_hparams
    config = replace(config, seed=seed, official_recipe=official, **defaults)
    return _with_all_hparams(config, stored)


def declared_hparams(config: WildsConfig, chosen: Hparams) -> Declarations:
    return hparams_registry.declared_hparams(config.algorithm, WILDS, (), chosen) | _own(config)


def _own(config: WildsConfig) -> Declarations:
    return {"stain_white": Stain.HPARAMS["stain_white"]} if config.stain_jitter else {}


def _with_all_hparams(config: WildsConfig, stored: StoredRun | None) -> WildsConfig:
    user_hparams = hparams_registry.checked_hparams(
        config.algorithm, WILDS, config.hparams, further=_own(config)
    )
    if config.stain_jitter and user_hparams.get("freeze_backbone"):
        raise UserError(
            "--stain-jitter cannot act on a frozen backbone, which sees an image once; use "
            '"translator": "stain" with "translated_fraction"'
        )
    if clashes := sorted(user_hparams.keys() & {*_NOT_HPARAMS, *_HPARAM_BY_FLAG.values()}):
        raise UserError(f"{clashes[0]} cannot be set through --hparams here; see --help")
    declared = declared_hparams(config, (stored.kept_choices() if stored else {}) | user_hparams)
    hparams = hparams_registry.default_values(declared)
    hparams |= STAND_IN_HPARAMS if config.stand_in else {}
    if config.official_recipe:
        hparams |= RECIPES[config.dataset].official_hparams[config.algorithm]
    hparams |= stored.kept_hparams(declared) if stored else {}

    from_flags = hparams_registry.checked_values(declared, _from_flags(config, declared), [])
    return with_hparams(config, hparams | from_flags, user_hparams)


def _from_flags(config: WildsConfig, declared: Declarations) -> Hparams:
    architecture = str(config.architecture)
    hparams = {"backbone": _ARCHITECTURES.get(architecture.lower(), architecture)}
    for flag, name in _HPARAM_BY_FLAG.items():
        if name in declared and getattr(config, flag) is not None:
            hparams[name] = getattr(config, flag)
        elif flag in config.given:  # the launchers pass every setting to every algorithm
            print(f"Note: this run does not use {config.spelling(flag)}")
    hparams |= {name: hparams[source] for name, source in _FROM_RECIPE.items() if name in declared}
    return hparams


def munit_paths(config: WildsConfig) -> Hparams:
    """Those that are not left to the default for the images' size."""
    paths = {"mbdg_model_path": config.model_path, "mbdg_config_path": config.munit_config_path}
    if config.stand_in and not any(paths.values()):
        return {"mbdg_config_path": STAND_IN_TRANSLATOR}
    return {name: path for name, path in paths.items() if path}
