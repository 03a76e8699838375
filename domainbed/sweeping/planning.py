"""The settings that a sweep's flags call for: DomainBed's random search, and explicit grids."""

import argparse
import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

from domainbed.core import catalog
from domainbed.core.errors import UserError
from domainbed.core.held_out import resolve_test_envs
from domainbed.core.names import require_name
from domainbed.hyperparameters import parse_hparams
from domainbed.reports.records import first_record
from domainbed.sweeping.jobs import TRAIN, WILDS, Flags, identity, make_jobs, with_job_seed
from sweeps.folder import SweepFolder
from sweeps.grid import MAX_POINTS, Point, read_grid
from sweeps.jobs import Job
from sweeps.yaml_files import Unquoted, as_values

_SEARCH_FLAGS = (
    *("dataset", "algorithm", "test_envs", "holdout_fraction", "hparams_seed", "task"),
    *("trial_seed", "seed", "steps", "hparams"),
)


def plan_jobs(args: argparse.Namespace) -> list[Job]:
    """`args.datasets` and `args.algorithms` are empty if there is to be no random search."""
    settings = [(TRAIN, flags) for flags in _random_search(args)]
    settings += [_from_grid(point, args) for path in args.grid for point in read_grid(path)]
    translate_all = "translated" in (args.selection or ())
    return _under_earlier_names(make_jobs(settings, translate_all), args.output_dir)


def _shared_flags(args: argparse.Namespace) -> Flags:
    optional = {"steps": args.steps, "hparams": args.hparams}
    optional["uda_holdout_fraction"] = args.uda_holdout_fraction
    flags = {
        "holdout_fraction": args.holdout_fraction,
        "data_dir": args.data_dir,
        "task": args.task,
    }
    return flags | {name: value for name, value in optional.items() if value is not None}


def _algorithm_name(given: str) -> str:
    return given if ":" in given else require_name(given, catalog.ALGORITHM_ORDER, "algorithm")


def _dataset_name(given: str) -> str:
    return given if ":" in given else require_name(given, catalog.DOMAINS, "dataset")


def _random_search(args: argparse.Namespace) -> Iterator[Flags]:
    datasets = list(map(_dataset_name, args.datasets))
    held_out = {dataset: _held_out_sets(dataset, args) for dataset in datasets}
    algorithms, shared = list(map(_algorithm_name, args.algorithms)), _shared_flags(args)
    if datasets and not 0 <= args.n_hparams_from < args.n_hparams:
        raise UserError("--n_hparams_from must be from 0 to below --n_hparams")
    settings = args.n_trials * (args.n_hparams - args.n_hparams_from) * len(algorithms)
    if (count := settings * sum(map(len, held_out.values()))) > MAX_POINTS:
        raise UserError(
            f"the search has {count:,} jobs, and the limit is {MAX_POINTS:,}; "
            "lower --n_hparams or --n_trials"
        )
    if not count:
        return
    for trial_seed, dataset, algorithm in product(range(args.n_trials), datasets, algorithms):
        for test_envs, number in product(
            held_out[dataset], range(args.n_hparams_from, args.n_hparams)
        ):
            flags = {"dataset": dataset, "algorithm": algorithm, "test_envs": test_envs}
            yield with_job_seed(shared | flags | {"hparams_seed": number, "trial_seed": trial_seed})


def _domain_names(dataset: str, data_dir: str | None) -> Sequence[str]:
    if known := catalog.DOMAINS.get(dataset):
        return known
    from domainbed.sweeping.checks import domain_names

    return domain_names(dataset, data_dir)


def _held_out_sets(dataset: str, args: argparse.Namespace) -> list[list[Any]]:
    """[0], [0, 1], [0, 2], ..., [1], ... Pairs serve only leave-one-out selection."""
    names = _domain_names(dataset, args.data_dir)
    sets: list[tuple[int, ...]] = [(env,) for env in range(len(names))]
    leaves_one_out = args.selection is None or "leave_one_out" in args.selection
    if leaves_one_out and not args.single_test_envs and len(names) > 2:
        sets += combinations(range(len(names)), 2)
    if args.test_envs:
        wanted = {resolve_test_envs([given], list(zip(names)))[0] for given in args.test_envs}
        sets = [held_out for held_out in sets if wanted.intersection(held_out)]
    if not catalog.DOMAINS.get(dataset) and any(name.isdecimal() for name in names):
        return [[f"#{env}" for env in held_out] for held_out in sorted(sets)]  # or read as names
    return list(map(list, sorted(sets)))


def _flag_value(name: str, typed: Any) -> Any:
    """A name stays as it was typed. Two spellings of one number must give one job."""
    if isinstance(typed, dict):
        raise UserError(f"the grid gives the flag {name} a mapping")
    if isinstance(typed, list):
        return [_flag_value(name, item) for item in typed]
    if re.fullmatch(r"0|[1-9][0-9]{0,30}", typed):
        return int(typed)
    is_name = name in ("test_envs", "data_dir", "data-root")
    return typed.value if isinstance(typed, Unquoted) and not is_name else str(typed)


def _from_grid(point: Point, args: argparse.Namespace) -> tuple[str, Flags]:
    is_wilds = require_name(point.command, ("train", "wilds"), "command") == "wilds"
    given, separator = ("_", "-") if is_wilds else ("-", "_")
    flags = {name.replace(given, separator): value for name, value in point.flags.items()}
    flags = {name: _flag_value(name, value) for name, value in flags.items()}
    if reserved := sorted(flags.keys() & {"output_dir", "results-path", "hparams"}):
        raise UserError(f"a grid cannot set the flag {reserved[0]}")
    if hparams := parse_hparams(args.hparams) | as_values(point.hparams):
        flags["hparams"] = json.dumps(hparams, sort_keys=True)
    if is_wilds:
        if "train-alg" in flags:
            flags["train-alg"] = _algorithm_name(str(flags["train-alg"]))
        data = {} if flags.get("stand-in") else {"data-root": args.data_dir}
        return WILDS, data | flags

    if not flags.keys() >= {"dataset", "algorithm", "test_envs"}:
        raise UserError("a grid needs the flags dataset, algorithm and test_envs")
    flags["dataset"] = _dataset_name(str(flags["dataset"]))
    flags["algorithm"] = _algorithm_name(str(flags["algorithm"]))
    if not isinstance(flags["test_envs"], list):
        flags["test_envs"] = [flags["test_envs"]]
    return TRAIN, with_job_seed(_shared_flags(args) | {"hparams_seed": 0, "trial_seed": 0} | flags)


def _under_earlier_names(jobs: list[Job], root: str) -> list[Job]:
    """A folder's name depends on the data's path. Work that has a folder keeps it if data moves."""
    earlier = {job.identity: job.name for job in SweepFolder(root).planned_jobs()}
    known_names = {*earlier.values(), *(job.name for job in jobs)}
    earlier = dict(_finished_by_domainbed(Path(root), known_names)) | earlier
    renamed = [job._replace(name=earlier.get(job.identity, job.name)) for job in jobs]
    if count := sum(new.name != job.name for new, job in zip(renamed, jobs, strict=True)):
        print(f"{count} job(s) were planned with another --data_dir; taking it as the same data")
    return renamed


def _finished_by_domainbed(root: Path, known_names: set[str]) -> Iterator[tuple[str, str]]:
    """Identities and names. Its launcher leaves no plan, but each record has its job's flags."""
    for name in sorted(set(os.listdir(root) if root.is_dir() else ()) - known_names):
        is_theirs = (root / name / "done").exists() and not (root / name / "run.json").exists()
        if is_theirs and (args := first_record(root / name).get("args")):
            yield identity({k: args[k] for k in _SEARCH_FLAGS if args.get(k) is not None}), name
