"""The jobs that a sweep's flags call for: DomainBed's random search, and explicit grids."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

from domainbed.algorithms import ALGORITHMS, get_algorithm_class
from domainbed.config.sweep import SweepConfig
from domainbed.core import catalog
from domainbed.core.errors import UserError
from domainbed.core.held_out import resolve_test_envs
from domainbed.datasets import DATASETS, get_dataset_class
from domainbed.hyperparameters import parse_hparams
from domainbed.sweeping.grids import algorithm_name, dataset_name, point_setting
from domainbed.sweeping.jobs import make_jobs
from domainbed.sweeping.naming import with_job_seed
from domainbed.sweeping.trainers import TRAIN, Flags
from sweeps.grid import MAX_POINTS, read_grid
from sweeps.jobs import Job


def plan_jobs(config: SweepConfig) -> list[Job]:
    settings = [(TRAIN, flags) for flags in random_search(config)] if config.searches else []
    shared, hparams = _shared_flags(config), parse_hparams(config.hparams_text)
    for path in config.grid:
        settings += [point_setting(point, shared, hparams) for point in read_grid(path)]
    return make_jobs(settings, config.root, translate_all="translated" in config.selection)


def _shared_flags(config: SweepConfig) -> Flags:
    optional = {
        "steps": config.steps,
        "hparams": config.hparams_text,
        "uda_holdout_fraction": config.uda_holdout_fraction,
    }
    flags = {
        "holdout_fraction": config.holdout_fraction,
        "data_dir": config.data_dir,
        "task": config.task,
        **config.flags_for_jobs(),
    }
    return flags | {name: value for name, value in optional.items() if value is not None}


def _classifiers() -> list[str]:
    return [name for name in ALGORITHMS if get_algorithm_class(name).TASK == "classification"]


def _benchmarks() -> list[str]:
    classes = {name: get_dataset_class(name) for name in DATASETS}
    return [name for name, known in classes.items() if known.NEEDS_DATA_DIR and known.ENVIRONMENTS]


def random_search(config: SweepConfig) -> Iterator[Flags]:
    datasets = list(map(dataset_name, config.datasets)) or _benchmarks()
    algorithms = list(map(algorithm_name, config.algorithms)) or _classifiers()
    held_out = {dataset: _held_out_sets(dataset, config) for dataset in datasets}
    if not (settings := range(config.n_hparams_from, config.n_hparams)):
        raise UserError("--n_hparams_from must be below --n_hparams")
    count = config.n_trials * len(settings) * len(algorithms) * sum(map(len, held_out.values()))
    refuse_too_many(count, "lower --n_hparams or --n_trials")

    shared = _shared_flags(config)
    for trial_seed, dataset, algorithm in product(range(config.n_trials), datasets, algorithms):
        for test_envs, number in product(held_out[dataset], settings):
            flags = {"dataset": dataset, "algorithm": algorithm, "test_envs": test_envs}
            yield with_job_seed(shared | flags | {"hparams_seed": number, "trial_seed": trial_seed})


def refuse_too_many(jobs: int, remedy: str) -> None:
    if jobs > MAX_POINTS:
        raise UserError(f"that makes {jobs:,} jobs, and the limit is {MAX_POINTS:,}; {remedy}")


def domain_names(dataset: str, data_dir: str | None) -> Sequence[str]:
    if known := catalog.DOMAINS.get(dataset):
        return known
    dataset_class, root = get_dataset_class(dataset), Path(data_dir or ".").expanduser()
    if dataset_class.NEEDS_DATA_DIR and not data_dir:
        raise UserError(f"{dataset} needs --data_dir")
    if dataset_class.NEEDS_DATA_DIR and not root.exists():
        raise UserError(f"--data_dir {data_dir} does not exist")
    return [names[0] for names in dataset_class.names_by_domain(root)]


def wanted_domains(given: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """All of them, if none is given."""
    texts = [f"#{env}" if isinstance(env, int) else env for env in given]
    envs = {resolve_test_envs([text], list(zip(names)))[0] for text in texts}
    return sorted(envs or range(len(names)))


def as_flag(envs: Sequence[int], dataset: str, names: Sequence[str]) -> list[Any]:
    """Indices, marked as such where they could be read as names."""
    if not catalog.DOMAINS.get(dataset) and any(name.isdecimal() for name in names):
        return [f"#{env}" for env in envs]
    return list(envs)


def _held_out_sets(dataset: str, config: SweepConfig) -> list[list[Any]]:
    """[0], [0, 1], [0, 2], ..., [1], ... Pairs serve only leave-one-out selection."""
    names = domain_names(dataset, config.data_dir)
    sets: list[tuple[int, ...]] = [(env,) for env in range(len(names))]
    leaves_one_out = not config.selection or "leave_one_out" in config.selection
    if leaves_one_out and not config.single_test_envs and len(names) > 2:
        sets += combinations(range(len(names)), 2)
    wanted = set(wanted_domains(config.test_envs, names))
    return [as_flag(envs, dataset, names) for envs in sorted(sets) if wanted.intersection(envs)]
