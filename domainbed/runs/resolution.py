"""Completing a configuration: from what the user gave, else the stored run, else the defaults."""

from dataclasses import replace
from types import MappingProxyType
from typing import TypeVar

from domainbed import hparams_registry
from domainbed.algorithms import algorithm_name, get_algorithm_class
from domainbed.config import DataConfig, RunConfig, TrainConfig
from domainbed.core.errors import UserError
from domainbed.core.held_out import resolve_test_envs
from domainbed.core.plugins import as_json_values
from domainbed.core.seeds import seed_hash
from domainbed.datasets import dataset_name, get_dataset_class
from domainbed.hyperparameters import Hparams
from domainbed.runs.base import Run
from domainbed.runs.stored import StoredRun

AnyDataConfig = TypeVar("AnyDataConfig", bound=DataConfig)
AnyRunConfig = TypeVar("AnyRunConfig", bound=RunConfig)

NO_DOMAIN = "none"
# Without and with a --data_dir.
_DEFAULT_DATASETS = {
    "classification": ("ColoredDigits", "RotatedMNIST"),
    "segmentation": ("PelvicPhantom", "Volumes"),
}


def resolve(config: TrainConfig, kind: type[Run[TrainConfig]]) -> TrainConfig:
    """With proper names, the held-out domains' indices, and every flag and hyperparameter set."""
    config = replace(config, algorithm=algorithm_name(config.algorithm))
    algorithm = get_algorithm_class(config.algorithm)
    config = with_dataset(config, as_json_values(config.algorithm), algorithm.TASK)
    config, stored = with_stored_flags(config)
    config = with_held_out_domains(config)
    config = replace(
        config,
        selection=config.selection or algorithm.SELECTION,
        task="domain_adaptation" if algorithm.ADAPTS else config.task,
    )
    config = kind.complete(_with_all_hparams(config, stored))
    if config.adapts and not kind.can_adapt(config):
        raise UserError(f"{config.algorithm} cannot adapt: it reads no unlabelled images")

    dataset = get_dataset_class(config.dataset)
    usual = dataset.SWAD_CHECKPOINT_FREQ if config.hparams.get("swad") else dataset.CHECKPOINT_FREQ
    return replace(
        config,
        steps=config.steps or dataset.N_STEPS,
        checkpoint_freq=config.checkpoint_freq or usual,
    )


def with_dataset(config: AnyDataConfig, user: str, task: str) -> AnyDataConfig:
    """`user` names what is to be trained, and `task` is what that does."""
    name = dataset_name(config.dataset or _DEFAULT_DATASETS[task][bool(config.data_dir)])
    dataset = get_dataset_class(name)
    if task != dataset.TASK:
        raise UserError(f"{user} is for {task}, and {dataset.__name__} is for {dataset.TASK}")
    if dataset.NEEDS_DATA_DIR:
        if not config.data_dir:
            raise UserError(f"{dataset.__name__} needs --data_dir")
        if not config.data_root.exists():
            raise UserError(f"--data_dir {config.data_dir} does not exist")
    return replace(config, dataset=name)


def with_held_out_domains(config: AnyDataConfig) -> AnyDataConfig:
    dataset = get_dataset_class(config.dataset)
    domains = dataset.names_by_domain(config.data_root)
    given = [dataset.DEFAULT_TEST_ENV] if config.test_envs is None else config.test_envs
    texts = [f"#{env}" if isinstance(env, int) else env for env in given]
    is_a_name = any(name.lower() == NO_DOMAIN for names in domains for name in names)
    if [text.lower() for text in texts] == [NO_DOMAIN] and not is_a_name:
        texts = []
    return replace(config, test_envs=tuple(resolve_test_envs(texts, domains)))


def with_stored_flags(config: AnyRunConfig) -> tuple[AnyRunConfig, StoredRun | None]:
    """Also gives the stored run, if it is one to take settings from."""
    stored = StoredRun.read(config)
    if stored is None or not stored.is_like(config):
        return config, None
    return replace(config, **stored.kept_flags(config)), stored


def with_hparams(config: AnyRunConfig, others: Hparams, user_hparams: Hparams) -> AnyRunConfig:
    """`user_hparams` are under their proper names, and count as given."""
    given = {name for name in config.given if not name.startswith("hparams.")}
    given |= {f"hparams.{name}" for name in user_hparams}
    return replace(config, hparams=MappingProxyType(others | user_hparams), given=frozenset(given))


def _with_all_hparams(config: TrainConfig, stored: StoredRun | None) -> TrainConfig:
    names, translates = (config.algorithm, config.dataset), config.scores_translations
    user_hparams = hparams_registry.checked_hparams(*names, config.hparams, translates)
    for name in user_hparams.keys() & get_algorithm_class(config.algorithm).UNUSED_HPARAMS:
        print(f"Note: as in DomainBed, {as_json_values(config.algorithm)} does not use {name}")
    chosen = (stored.kept_choices() if stored else {}) | user_hparams
    declared = hparams_registry.declared_hparams(*names, config.held_out, chosen, translates)
    if config.hparams_seed == 0:
        others = hparams_registry.default_values(declared)
    else:
        seed = seed_hash(config.hparams_seed, config.trial_seed)
        others = hparams_registry.drawn_values(declared, seed)
    if stored:
        others |= stored.kept_hparams(declared)
    return with_hparams(config, others, user_hparams)
