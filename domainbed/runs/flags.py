"""From flags as they were typed to datasets and hyperparameters."""

import argparse
from pathlib import Path

from domainbed import hparams_registry
from domainbed.algorithms import get_algorithm_class
from domainbed.core.errors import UserError
from domainbed.core.held_out import resolve_test_envs
from domainbed.core.seeds import seed_hash
from domainbed.datasets import MultipleDomainDataset, dataset_name, get_dataset_class
from domainbed.datasets.outside import adopt
from domainbed.datasets.splits import SplitDataset
from domainbed.engine.runtime import seed_generators
from domainbed.engine.task import Schedule
from domainbed.hyperparameters import Hparams, parse_hparams

# Without and with a --data_dir.
_DEFAULT_DATASETS = {
    "classification": ("ColoredDigits", "RotatedMNIST"),
    "segmentation": ("PelvicPhantom", "Volumes"),
}


def data_root(args: argparse.Namespace) -> Path:
    return Path(args.data_dir or ".").expanduser()


def resolve_data_flags(args: argparse.Namespace, user: str, task: str) -> None:
    """Put the dataset's proper name and the held-out domains' indices into `args`."""
    args.dataset = dataset_name(args.dataset or _DEFAULT_DATASETS[task][bool(args.data_dir)])
    dataset = get_dataset_class(args.dataset)
    if task != dataset.TASK:
        raise UserError(f"{user} is for {task}, and {dataset.__name__} is for {dataset.TASK}")
    if dataset.NEEDS_DATA_DIR:
        if not args.data_dir:
            raise UserError(f"{dataset.__name__} needs --data_dir")
        if not data_root(args).exists():
            raise UserError(f"--data_dir {args.data_dir} does not exist")
    typed_envs = args.test_envs or [f"#{dataset.DEFAULT_TEST_ENV}"]
    args.test_envs = resolve_test_envs(typed_envs, dataset.names_by_domain(data_root(args)))


def load_images(
    args: argparse.Namespace, hparams: Hparams, uda_fraction: float = 0
) -> SplitDataset:
    # From the trial, so that every algorithm in a sweep meets the same digits.
    seed_generators(args.trial_seed)
    dataset = get_dataset_class(args.dataset)(str(data_root(args)), args.test_envs, hparams)
    assert isinstance(dataset, MultipleDomainDataset)
    adopt(dataset)
    return SplitDataset(
        dataset, args.test_envs, args.trial_seed, args.holdout_fraction, uda_fraction
    )


def read_schedule(args: argparse.Namespace, swad: bool = False) -> Schedule:
    dataset = get_dataset_class(args.dataset)
    usual = dataset.SWAD_CHECKPOINT_FREQ if swad else dataset.CHECKPOINT_FREQ
    return Schedule(args.steps or dataset.N_STEPS, args.checkpoint_freq or usual, args.seed)


def read_hparams(
    args: argparse.Namespace, with_translator: bool = False
) -> tuple[Hparams, Hparams]:
    """All of a run's hyperparameters, and those among them that the user gave."""
    names = args.algorithm, args.dataset
    typed = hparams_registry.checked_hparams(*names, parse_hparams(args.hparams), with_translator)
    for name in typed.keys() & get_algorithm_class(args.algorithm).UNUSED_HPARAMS:
        print(f"Note: as in DomainBed, {args.algorithm} does not use {name}")
    if args.hparams_seed == 0:
        return hparams_registry.default_hparams(*names, args.test_envs) | typed, typed
    seed = seed_hash(args.hparams_seed, args.trial_seed)
    return hparams_registry.random_hparams(*names, seed, args.test_envs) | typed, typed
