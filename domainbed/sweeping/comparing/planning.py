"""The jobs of a comparison: every method, for each held-out domain and trial."""

import json
import tempfile
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from domainbed.config.compare import CompareConfig
from domainbed.config.shared import ExecutionConfig
from domainbed.core.errors import UserError
from domainbed.core.metrics import BALANCED_ACCURACY
from domainbed.datasets.layout import dataset_by_layout
from domainbed.engine.runtime import Runtime
from domainbed.runs.base import Run
from domainbed.sweeping.comparing.methods import Method, choose_methods, choose_recipe, user_hparams
from domainbed.sweeping.grids import dataset_name
from domainbed.sweeping.jobs import make_jobs
from domainbed.sweeping.naming import identity
from domainbed.sweeping.planning import as_flag, domain_names, refuse_too_many, wanted_domains
from domainbed.sweeping.trainers import TRAIN, Flags
from sweeps.jobs import Job


class Plan(NamedTuple):
    jobs: list[Job]
    jobs_by_method: dict[str, list[Job]]  # the baseline's come first
    shared_flags: Flags
    methods: list[Method]
    held_out: list[str]


def plan_comparison(config: CompareConfig, on_gpu: bool) -> Plan:
    dataset = _dataset(config)
    names = domain_names(dataset, config.data_dir)
    if len(names) < 2:
        raise UserError(f"a comparison needs two domains or more, and {config.data_dir} has one")
    envs = wanted_domains(config.test_envs, names)
    held_out = [as_flag([env], dataset, names) for env in envs]

    given = user_hparams(config.hparams_text, config.translators)
    recipe = choose_recipe(dataset, on_gpu, given)
    methods = choose_methods(dataset, config.algorithms, recipe.hparams, given)
    refuse_too_many(config.n_trials * len(envs) * len(methods), "lower --n_trials")
    shared = {"dataset": dataset, "data_dir": config.data_dir} | recipe.flags
    shared |= config.flags_for_jobs("device", "holdout_fraction", "steps", "selection_metric")
    first = _prepared(method_flags(shared, methods[0]) | {"test_envs": held_out[0]})
    if not first.test_keys():
        raise UserError(f"{names[envs[0]]} has no labels, so no method can be scored on it")
    if BALANCED_ACCURACY in first.metrics:  # which a run reports when its classes are unequal
        shared = {"selection_metric": BALANCED_ACCURACY.name} | shared
        if shared["selection_metric"] != "acc":
            defaults = recipe.hparams | {"class_balanced": True}
            methods = choose_methods(dataset, config.algorithms, defaults, given)

    settings, method_by_identity = [], {}
    for trial, test_envs, method in product(range(config.n_trials), held_out, methods):
        # With one seed for all methods, a paired difference has less noise in it.
        own = {"test_envs": test_envs, "trial_seed": trial, "seed": trial}
        flags = method_flags(shared, method) | own | {"skip_model_save": True}
        settings.append((TRAIN, flags))
        method_by_identity[identity(flags)] = method.name
    jobs = make_jobs(settings, config.root)
    jobs_by_method = {
        method.name: [job for job in jobs if method_by_identity.get(job.identity) == method.name]
        for method in methods
    }
    return Plan(jobs, jobs_by_method, shared, methods, [names[env] for env in envs])


def method_flags(shared: Flags, method: Method) -> Flags:
    hparams = json.dumps(method.hparams, sort_keys=True) if method.hparams else None
    return shared | {"algorithm": method.algorithm, "hparams": hparams}


def _dataset(config: CompareConfig) -> str:
    if config.dataset:
        return dataset_name(config.dataset)
    if not config.data_dir:
        raise UserError(
            "--data_dir is required; to try it without data, give --dataset ColoredDigits"
        )
    if not (root := Path(config.data_dir).expanduser()).exists():
        raise UserError(f"--data_dir {config.data_dir} does not exist")
    return dataset_by_layout(root)


def _prepared(flags: Flags) -> Run[Any]:
    """A run that has read the data, to be asked about it and not to be trained."""
    flags = {name: value for name, value in flags.items() if name != "selection_metric"}
    with (
        tempfile.TemporaryDirectory() as empty,
        Runtime.started(ExecutionConfig(device="cpu")) as runtime,
    ):
        return TRAIN.prepare_run(TRAIN.read(flags | {"output_dir": empty}), runtime)
