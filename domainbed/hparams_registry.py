"""The one place to ask for hyperparameters.

The shared ones are declared here. Algorithms and datasets declare theirs in `HPARAMS`.
"""

import inspect
from collections.abc import Sequence
from dataclasses import replace

from numpy.random import RandomState

from domainbed.algorithms import ModelBased, get_algorithm_class
from domainbed.algorithms.descent import OPTIMIZERS, optimisation_hparams
from domainbed.core.errors import UserError
from domainbed.core.names import find_name, nearest_name, require_name
from domainbed.core.plugins import is_outside
from domainbed.core.seeds import seed_hash
from domainbed.datasets import MultipleDomainDataset, get_dataset_class
from domainbed.hyperparameters import Hparam, Hparams, choice, one_of
from domainbed.translators.munit_paths import default_config_path, default_model_folder

_CLASSIFIERS = {
    "data_augmentation": Hparam(True),
    "class_balanced": Hparam(False),
    "nonlinear_classifier": Hparam(False),
    "optimizer": Hparam("adam", form=one_of(*OPTIMIZERS)),
    "momentum": Hparam(0.9, below=1),
    "backbone": Hparam(None),
    "pretrained": Hparam(True),
    "freeze_bn": Hparam(True),
    "resnet18": Hparam(False),
    "resnet50_augmix": Hparam(False),
    "resnet_dropout": Hparam(0.0, choice(0, 0.1, 0.5), below=1),
    "vit": Hparam(False),
    "dinov2": Hparam(False),
    "vit_attn_tune": Hparam(False),
    "vit_dropout": Hparam(0.0, choice(0, 0.1, 0.5), below=1),
    "cnn_width": Hparam(64, minimum=8, multiple_of=8),
    "mlp_width": Hparam(256, minimum=1),
    "mlp_depth": Hparam(3, minimum=2),
    "mlp_dropout": Hparam(0.0, below=1),
    # Only ERMPlusPlus reads these two, but DomainBed gives them to every algorithm.
    "lars": Hparam(False),
    "linear_steps": Hparam(500),
}
# Only a run that asks for SWAD has these.
_SWAD = {
    "swad": Hparam(False),
    "swad_n_converge": Hparam(3, minimum=1),
    "swad_n_tolerance": Hparam(6, minimum=1),
    "swad_tolerance_ratio": Hparam(0.3),
}


def _declared(algorithm: str, dataset: str, test_envs: Sequence[int]) -> dict[str, Hparam]:
    algorithm_class, dataset_class = get_algorithm_class(algorithm), get_dataset_class(dataset)
    small = dataset_class.SMALL_IMAGES
    declared: dict[str, Hparam] = {}
    if issubclass(dataset_class, MultipleDomainDataset):
        declared = _CLASSIFIERS | optimisation_hparams(small)
    declared |= dataset_class.HPARAMS
    declared |= algorithm_class.declare_hparams(dataset_class.__name__, small)
    if issubclass(algorithm_class, ModelBased):
        declared |= _translator(dataset, test_envs)
    for name, own in dataset_class.OWN_DEFAULTS.items():
        if name in declared:
            declared[name] = (
                own if isinstance(own, Hparam) else replace(declared[name], default=own)
            )
    return declared


def _translator(dataset: str, test_envs: Sequence[int]) -> dict[str, Hparam]:
    dataset_class = get_dataset_class(dataset)
    if not issubclass(dataset_class, MultipleDomainDataset):
        return {}
    return {
        "mbdg_model_path": Hparam(str(default_model_folder(dataset_class, test_envs))),
        "mbdg_config_path": Hparam(str(default_config_path(dataset_class))),
    }


def default_hparams(algorithm: str, dataset: str, test_envs: Sequence[int] = ()) -> Hparams:
    declared = _declared(algorithm, dataset, test_envs)
    return {name: hparam.default for name, hparam in declared.items()}


def random_hparams(
    algorithm: str, dataset: str, seed: int, test_envs: Sequence[int] = ()
) -> Hparams:
    """Each name has its own generator, so a value never depends on the other names."""
    return {
        name: hparam.drawn(RandomState(seed_hash(seed, name)))
        for name, hparam in _declared(algorithm, dataset, test_envs).items()
    }


def checked_hparams(
    algorithm: str, dataset: str, given: Hparams, with_translator: bool = False
) -> Hparams:
    """The user's values under their proper names and types."""
    declared = _declared(algorithm, dataset, ())
    if with_translator:
        declared |= _translator(dataset, ())
    classes = get_algorithm_class(algorithm), get_dataset_class(dataset)
    if issubclass(classes[1], MultipleDomainDataset):
        declared |= _SWAD
    outside = list(filter(is_outside, classes))
    checked = {}
    for given_name, value in given.items():
        if _is_undeclared_but_used(given_name, outside, list(declared)):
            checked[given_name] = value
        else:
            name = require_name(given_name, declared, "hyperparameter")
            checked[name] = declared[name].checked(name, value)
    if checked.get("swad"):
        return {name: hparam.default for name, hparam in _SWAD.items()} | checked
    if "swad" not in checked and (settings := sorted(checked.keys() & _SWAD)):
        raise UserError(f'{settings[0]} does nothing without "swad": true')
    return checked


def _is_undeclared_but_used(name: str, outside: list[type], declared: list[str]) -> bool:
    """Classes written for DomainBed declare nothing, so only an evident typo is refused."""
    if not outside or find_name(name, declared):
        return False
    if nearest_name(name, declared, cutoff=0.8) is None:
        return True
    modules = filter(None, map(inspect.getmodule, outside))
    return any(name in inspect.getsource(module) for module in modules)
