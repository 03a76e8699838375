"""Refusing a sweep's typos before any job starts. The registries that it asks import torch."""

from collections.abc import Sequence
from pathlib import Path

from domainbed import hparams_registry
from domainbed.algorithms import ALGORITHMS, get_algorithm_class
from domainbed.core.errors import UserError
from domainbed.datasets import DATASETS, get_dataset_class
from domainbed.hyperparameters import parse_hparams
from domainbed.scripts import train
from domainbed.sweeping.jobs import TRAIN
from sweeps.jobs import Job


def default_algorithms() -> list[str]:
    return [name for name in ALGORITHMS if get_algorithm_class(name).TASK == "classification"]


def default_datasets() -> list[str]:
    """The published benchmarks."""
    classes = {name: get_dataset_class(name) for name in DATASETS}
    return [name for name, known in classes.items() if known.NEEDS_DATA_DIR and known.ENVIRONMENTS]


def _require_data_dir(dataset: str, data_dir: str | None) -> None:
    if get_dataset_class(dataset).NEEDS_DATA_DIR and not data_dir:
        raise UserError(f"{dataset} needs --data_dir")


def domain_names(dataset: str, data_dir: str | None) -> list[str]:
    _require_data_dir(dataset, data_dir)
    root = Path(data_dir or ".").expanduser()
    return [names[0] for names in get_dataset_class(dataset).names_by_domain(root)]


def check_jobs(jobs: Sequence[Job]) -> None:
    training = [job for job in jobs if job.module == TRAIN]
    for job in {tuple(job.flags): job for job in training}.values():
        train.parse_args(job.argv("."))
    kinds = ("algorithm", "dataset", "hparams", "data_dir")
    for algorithm, dataset, given, data_dir in {
        tuple(map(job.flags.get, kinds)) for job in training
    }:
        _require_data_dir(str(dataset), data_dir)
        hparams = parse_hparams(given)
        hparams_registry.checked_hparams(
            str(algorithm), str(dataset), hparams, with_translator=True
        )
