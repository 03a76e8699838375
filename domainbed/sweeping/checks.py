"""Refusing, before any job starts, what would fail in the jobs or leave stale results."""

import io
import json
import re
import tempfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import torch

from domainbed import hparams_registry
from domainbed.config import RunConfig, TrainConfig
from domainbed.config.shared import ExecutionConfig
from domainbed.core import catalog
from domainbed.core.errors import UserError
from domainbed.engine.runtime import Runtime
from domainbed.hyperparameters import parse_hparams
from domainbed.sweeping.munit_jobs import default_munit
from domainbed.sweeping.trainers import TRAINERS
from sweeps.jobs import Job

_SEEDS = ("seed", "hparams_seed", "trial_seed", "trial-index")
_NOT_IMPORTABLE = re.compile(r"__main__:[\w.<>]+|[\w.]+:[\w.]*<\w+>[\w.<>]*")


def check_flags(jobs: Sequence[Job]) -> None:
    """Names and values, as far as they can be judged without the data."""
    for job in _covering(jobs, _choices_for_each_algorithm):
        if name := _NOT_IMPORTABLE.search(" ".join(job.argv(""))):
            raise UserError(
                f"a job runs in another process, which cannot import {name[0]}; define it at the "
                "top level of a module, and name it as module:Name"
            )
        config = TRAINERS[job.module].read(job.flags)
        if isinstance(config, TrainConfig):
            names = config.algorithm, config.dataset
            hparams_registry.checked_hparams(*names, config.hparams, config.scores_translations)


def check_runs(jobs: Sequence[Job], root: str, run_here: bool) -> None:
    """Do all that a job does before it trains, for enough jobs to meet every choice.

    Jobs that have results are tried in their own folders, which refuse other data or code.
    """
    started = {job.name for job in jobs if _has_our_results(Path(root, job.name))}
    jobs = sorted(jobs, key=lambda job: job.name not in started)
    on_this_cpu = run_here and not torch.cuda.is_available()
    with (
        tempfile.TemporaryDirectory() as empty,
        Runtime.started(ExecutionConfig(device="cpu")) as runtime,
    ):

        def config_of(job: Job) -> RunConfig:
            flags = job.flags if on_this_cpu else _with_munit_asked_for(job)
            folder = Path(root, job.name) if job.name in started else empty
            return TRAINERS[job.module].read(flags | {str(job.output_flag): folder})

        for job in _covering(jobs, _choices_for_each_algorithm):
            with redirect_stdout(io.StringIO()):  # each job prints its own notes
                TRAINERS[job.module].resolve(config_of(job))
        for job in _covering(jobs, _choices_of_data_and_network):
            with redirect_stdout(io.StringIO()):
                TRAINERS[job.module].prepare_run(config_of(job), runtime)


def _has_our_results(folder: Path) -> bool:
    """A job that failed before its first record takes any data, so it can vouch for no other."""
    return (folder / "run.json").exists() and (folder / "results.jsonl").exists()


def _with_munit_asked_for(job: Job) -> dict[str, object]:
    """How long this CPU would take to train it says nothing about the job's own machine."""
    need = default_munit(TRAINERS[job.module], job.flags)
    if need is None or need.is_asked_for:
        return job.flags
    hparams = parse_hparams(job.flags.get("hparams")) | {"translator": need.choice}
    return job.flags | {"hparams": json.dumps(hparams)}


def _covering(jobs: Iterable[Job], choices: Callable[[Job], set[Hashable]]) -> Iterator[Job]:
    """Each training job that makes a choice which none before it has made."""
    seen: set[Hashable] = set()
    kinds = set()
    for job in jobs:
        kind = repr([(name, value) for name, value in job.flags.items() if name not in _SEEDS])
        if job.output_flag and kind not in kinds:
            kinds.add(kind)
            if not (own := choices(job)) <= seen:
                seen |= own
                yield job


def _settings(job: Job) -> dict[str, object]:
    flags = {name: value for name, value in job.flags.items() if name not in (*_SEEDS, "hparams")}
    hparams = parse_hparams(job.flags.get("hparams"))
    return flags | {f"hparams.{name}": value for name, value in hparams.items()}


def _data(job: Job) -> tuple[object, ...]:
    return tuple(map(job.flags.get, ("dataset", "data_dir", "data-root")))


def _choices_for_each_algorithm(job: Job) -> set[Hashable]:
    settings = _settings(job)
    context = (
        _data(job),
        job.flags.get("algorithm"),
        job.flags.get("train-alg"),
        frozenset(settings),
    )
    return {(context, name, repr(value)) for name, value in settings.items()}


def _choices_of_data_and_network(job: Job) -> set[Hashable]:
    """To load a dataset and build a network takes seconds, so not every choice gets a turn."""
    settings = {k: value for k, value in _settings(job).items() if not isinstance(value, float)}
    if catalog.DOMAINS.get(job.flags["dataset"]):  # a benchmark, whose splits are known to work
        settings.pop("test_envs", None)
        if job.flags["algorithm"] in catalog.ALGORITHM_ORDER:
            settings["algorithm"] = job.needs is None
    return {(_data(job), name, repr(value)) for name, value in settings.items()}
