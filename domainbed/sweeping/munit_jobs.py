"""The job that trains a default MUNIT, once for all the runs that share its images."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from domainbed import hparams_registry
from domainbed.config import Role
from domainbed.core.errors import UserError
from domainbed.core.names import fold
from domainbed.datasets import get_dataset_class
from domainbed.hyperparameters import parse_hparams
from domainbed.runs.munit.source import HOURS_UNASKED
from domainbed.sweeping.naming import identity
from domainbed.sweeping.trainers import TRAIN, Flags, Trainer
from sweeps.jobs import Job

_TRAIN_MUNIT = "domainbed.scripts.train_munit"
_WILDS_DATASET = "mbdg_wilds.data:WILDS"


class Need(NamedTuple):
    """What a run wants of its default MUNIT."""

    choice: Any  # the run's hyperparameter `translator`
    is_asked_for: bool  # by name, so it may take as long as it takes
    flags: Flags  # of train_munit, from the run's hyperparameters


def default_munit(trainer: Trainer, flags: Flags) -> Need | None:
    """None for a run with no MUNIT, or with the user's own."""
    if flags.get("model-path"):
        return None
    validates = bool(flags.get("translated_validation")) or flags.get("selection") == "translated"
    dataset = flags["dataset"] if trainer is TRAIN else _WILDS_DATASET
    algorithm = flags.get(trainer.flag("algorithm"), "ERM")
    return _need(algorithm, dataset, flags.get("hparams"), validates)


@lru_cache(1024)
def _need(algorithm: str, dataset: str, hparams: str | None, validates: bool) -> Need | None:
    typed = {fold(name): value for name, value in parse_hparams(hparams).items()}
    try:
        given = hparams_registry.checked_hparams(
            algorithm, dataset, parse_hparams(hparams), validates
        )
        declared = hparams_registry.declared_hparams(algorithm, dataset, (), given, validates)
    except UserError:
        return None  # the pre-check reports it, unless the jobs are for another installation
    if "mbdg_model_path" not in declared or "mbdg_model_path" in given:
        return None
    by_hparam = {"mbdg_config_path": "config", "image_size": "image_size"}
    flags = {flag: typed[name] for name, flag in by_hparam.items() if name in typed}
    of_images = get_dataset_class(dataset).HPARAMS.keys() - {"image_size", "batch_size"}
    if reading := {name: given[name] for name in sorted(of_images & given.keys())}:
        flags["hparams"] = json.dumps(reading)
    is_asked_for = "translator" in given or "mbdg_config_path" in given
    return Need(given.get("translator", declared["translator"].default), is_asked_for, flags)


def munit_job(trainer: Trainer, flags: Flags, need: Need) -> Job:
    shared = [name for name, own in trainer.config.flags().items() if own.role & Role.SPLIT]
    names = [*map(trainer.flag, (*shared, "data_dir")), "munit-config-path"]
    own = {name: flags[name] for name in names if name in flags}
    # How it runs is no part of its name.
    execution: Flags = {name: flags[name] for name in ("device", "download") if name in flags}
    if trainer is TRAIN:
        module, own = _TRAIN_MUNIT, own | need.flags
        execution |= {} if need.is_asked_for else {"max_cpu_hours": HOURS_UNASKED}
    else:
        module, own = trainer.module, own | {"train-alg": "MBDG", "translator-only": True}
        execution |= {"hparams": '{"translator": "munit"}'} if need.is_asked_for else {}
    name = identity(own)
    return Job(f"translators/{name}", module, own | execution, None, identity=name)
