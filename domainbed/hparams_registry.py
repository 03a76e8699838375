"""The one place to ask for hyperparameters.

The shared ones are declared here. Algorithms, datasets and translators declare theirs in `HPARAMS`.
An algorithm or a dataset is given by its name, or as its class.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.random import RandomState

from domainbed import translators
from domainbed.algorithms import get_algorithm_class
from domainbed.algorithms.descent import OPTIMIZERS, optimisation_hparams
from domainbed.algorithms.on_features import MAX_VIEWS, frozen_declarations
from domainbed.algorithms.primal_dual import Translating
from domainbed.core.errors import UserError
from domainbed.core.names import find_name, nearest_name, require_name
from domainbed.core.plugins import is_outside
from domainbed.core.seeds import seed_hash
from domainbed.datasets import MultipleDomainDataset, get_dataset_class
from domainbed.hyperparameters import MAX_DEPTH, MAX_WIDTH, Form, Hparam, Hparams, choice, one_of
from domainbed.translators.munit import Munit
from domainbed.translators.munit_paths import default_config_path, default_model_folder

Declarations = dict[str, Hparam]

_CLASSIFIERS = {
    "data_augmentation": Hparam(True),
    "class_balanced": Hparam(False),
    "nonlinear_classifier": Hparam(False),
    "optimizer": Hparam("adam", form=one_of(*OPTIMIZERS)),
    "momentum": Hparam(0.9, below=1),
    "backbone": Hparam(None),
    "pretrained": Hparam(True, is_condition=True),
    "lora_rank": Hparam(0, maximum=1024, is_condition=True),
    "fit_patches": Hparam(True, former=False),
    "freeze_bn": Hparam(True),
    "resnet18": Hparam(False),
    "resnet50_augmix": Hparam(False),
    "resnet_dropout": Hparam(0.0, choice(0, 0.1, 0.5), below=1),
    "vit": Hparam(False),
    "dinov2": Hparam(False),
    "vit_attn_tune": Hparam(False),
    "vit_dropout": Hparam(0.0, choice(0, 0.1, 0.5), below=1),
    "cnn_width": Hparam(64, minimum=8, maximum=1024, multiple_of=8, is_condition=True),
    "mlp_width": Hparam(256, minimum=1, maximum=MAX_WIDTH),
    "mlp_depth": Hparam(3, minimum=2, maximum=MAX_DEPTH),
    "mlp_dropout": Hparam(0.0, below=1),
    # Only ERMPlusPlus reads these two, but DomainBed gives them to every algorithm.
    "lars": Hparam(False),
    "linear_steps": Hparam(500),
    "freeze_backbone": Hparam(False, is_condition=True),
    "translated_fraction": Hparam(0.0, maximum=1, is_condition=True),
}
_SWAD = {
    "swad": Hparam(False, is_condition=True),
    "swad_n_converge": Hparam(3, minimum=1),
    "swad_n_tolerance": Hparam(6, minimum=1),
    "swad_tolerance_ratio": Hparam(0.3),
}
# Their values decide which other hyperparameters there are.
SWITCHES = ("freeze_backbone", "swad", "translated_fraction", "translator")
_TRANSLATOR = Hparam("munit", form=Form("a translator", lambda _: True), is_condition=True)


def declared_hparams(
    algorithm: Any,
    dataset: Any,
    test_envs: Sequence[int] = (),
    chosen: Mapping[str, Any] | None = None,
    with_translator: bool = False,
) -> Declarations:
    """Those of a run. `chosen` holds the values that switch other hyperparameters on."""
    algorithm_class, dataset_class = get_algorithm_class(algorithm), get_dataset_class(dataset)
    chosen, small = chosen or {}, dataset_class.SMALL_IMAGES
    declared = dataset_hparams(dataset_class)
    declared |= algorithm_class.declare_hparams(dataset_class.__name__, small)
    if chosen.get("freeze_backbone") and "freeze_backbone" in declared:
        declared |= frozen_declarations(algorithm_class, declared)
    if "swad" in chosen:
        declared |= _SWAD if chosen["swad"] else {"swad": _SWAD["swad"]}
    translates = issubclass(algorithm_class, Translating) or chosen.get("translated_fraction")
    if translates or with_translator:
        declared = _with_defaults_of(dataset_class, {"translator": _TRANSLATOR} | declared)
        kinds = translators.chosen_kinds(chosen.get("translator", declared["translator"].default))
        declared = _of_translators(kinds, dataset_class, test_envs) | declared
    if translates and issubclass(dataset_class, MultipleDomainDataset):
        declared = {"translated_views": Hparam(0, maximum=MAX_VIEWS)} | declared
    return _with_defaults_of(dataset_class, declared)


def dataset_hparams(dataset: Any) -> Declarations:
    """Those that a dataset may read, whatever is trained on it."""
    dataset_class = get_dataset_class(dataset)
    declared: Declarations = {}
    if issubclass(dataset_class, MultipleDomainDataset):
        declared = _CLASSIFIERS | optimisation_hparams(dataset_class.SMALL_IMAGES)
    return _with_defaults_of(dataset_class, declared | dataset_class.HPARAMS)


def _with_defaults_of(dataset_class: Any, declared: Declarations) -> Declarations:
    declared = dict(declared)
    for name, own in dataset_class.OWN_DEFAULTS.items():
        if name in declared:
            is_declaration = isinstance(own, Hparam)
            declared[name] = own if is_declaration else replace(declared[name], default=own)
    return declared


def _of_translators(
    kinds: Sequence[type[translators.Translator]], dataset_class: Any, test_envs: Sequence[int]
) -> Declarations:
    declared = {name: hparam for kind in kinds for name, hparam in kind.HPARAMS.items()}
    if Munit in kinds and issubclass(dataset_class, MultipleDomainDataset):
        declared["mbdg_model_path"] = Hparam(str(default_model_folder(dataset_class, test_envs)))
        declared["mbdg_config_path"] = Hparam(str(default_config_path(dataset_class)))
    return declared


def default_values(declared: Declarations) -> Hparams:
    return {name: hparam.default for name, hparam in declared.items()}


def former_values(declared: Declarations) -> Hparams:
    """What a run or model had that was stored before these existed."""
    return {name: hparam.value_when_not_stored for name, hparam in declared.items()}


def drawn_values(declared: Declarations, seed: int) -> Hparams:
    """Each name has its own generator, so a value never depends on the other names."""
    return {
        name: hparam.drawn(RandomState(seed_hash(seed, name))) for name, hparam in declared.items()
    }


def default_hparams(algorithm: Any, dataset: Any, test_envs: Sequence[int] = ()) -> Hparams:
    return default_values(declared_hparams(algorithm, dataset, test_envs))


def random_hparams(
    algorithm: Any, dataset: Any, seed: int, test_envs: Sequence[int] = ()
) -> Hparams:
    return drawn_values(declared_hparams(algorithm, dataset, test_envs), seed)


def checked_hparams(
    algorithm: Any,
    dataset: Any,
    given: Mapping[str, Any],
    with_translator: bool = False,
    further: Declarations | None = None,
) -> Hparams:
    """The user's values under their proper names and types. A run may declare `further` ones."""
    chosen = _choices(given)
    if "swad" in chosen and not chosen["swad"]:
        # A grid that switches SWAD on and off gives its settings to both kinds of job.
        given = {name: given[name] for name in given if find_name(name, _SWAD) in (None, "swad")}
    declared = declared_hparams(algorithm, dataset, (), chosen, with_translator) | (further or {})
    _refuse_idle_settings(given, declared, dataset)
    classes = get_algorithm_class(algorithm), get_dataset_class(dataset)
    checked = checked_values(declared, given, classes)
    return checked | {name: chosen[name] for name in checked if name == "translator"}


def checked_values(
    declared: Declarations, given: Mapping[str, Any], readers: Sequence[type]
) -> Hparams:
    """`readers` are the classes that get the values."""
    outside, checked = list(filter(is_outside, readers)), {}
    for given_name, value in given.items():
        if _is_undeclared_but_used(given_name, outside, list(declared)):
            checked[given_name] = value
        else:
            name = require_name(given_name, declared, "hyperparameter")
            if name in checked:
                raise UserError(f"hyperparameter {name} is given twice")
            checked[name] = declared[name].checked(name, value)
    return checked


def _choices(given: Mapping[str, Any]) -> Hparams:
    """The user's values of the switches."""
    chosen = {name: given[found] for name in SWITCHES if (found := find_name(name, given))}
    if "translator" in chosen:
        chosen["translator"] = translators.tidy_choice(chosen["translator"])
    return chosen


def _refuse_idle_settings(given: Mapping[str, Any], declared: Declarations, dataset: Any) -> None:
    """Say what would give an effect to a setting that has none in this run."""
    needs = dict.fromkeys(_SWAD, '"swad": true')
    for name, kind in translators.KINDS.items():
        own = _of_translators([kind], get_dataset_class(dataset), ())
        needs |= dict.fromkeys(own, f'"translator": "{name}"')
    if "translator" not in declared:
        use = 'a model-based algorithm, "translated_fraction" or --translated_validation'
        needs |= dict.fromkeys(["translator", *(needs.keys() - _SWAD)], use)
    needs["adapter_width"] = '"freeze_backbone": true'
    needs["translated_views"] = 'a model-based classifier or "translated_fraction"'
    for given_name in given:
        setting = find_name(given_name, needs)
        if setting and setting not in declared:
            raise UserError(f"{setting} does nothing without {needs[setting]}")


def _is_undeclared_but_used(name: str, outside: list[type], declared: list[str]) -> bool:
    """Classes written for DomainBed declare nothing, so only an evident typo is refused."""
    if not outside or find_name(name, declared):
        return False
    if nearest_name(name, declared, cutoff=0.8) is None:
        return True
    return any(name in _source_of(own) for own in outside)


def _source_of(outside: type) -> str:
    try:
        return inspect.getsource(inspect.getmodule(outside) or outside)
    except (OSError, TypeError):  # a notebook has no file, but its methods hold their strings
        methods = filter(inspect.isfunction, vars(outside).values())
        return repr([method.__code__.co_consts for method in methods])
