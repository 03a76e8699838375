"""From a point of a grid, as it was typed, to a trainer's flags."""

import json
import re
from functools import cache
from typing import Any

from domainbed.config.base import Flag
from domainbed.core import catalog
from domainbed.core.errors import UserError
from domainbed.core.names import require_name
from domainbed.hyperparameters import Hparams
from domainbed.sweeping.naming import with_job_seed
from domainbed.sweeping.trainers import TRAIN, WILDS, Flags, Trainer
from sweeps.grid import Point
from sweeps.yaml_files import Unquoted, as_values

_TRAINERS = {"train": TRAIN, "wilds": WILDS}
_RESERVED = ("output_dir", "hparams")


def algorithm_name(given: str) -> str:
    return given if ":" in given else require_name(given, catalog.ALGORITHM_ORDER, "algorithm")


def dataset_name(given: str) -> str:
    return given if ":" in given else require_name(given, catalog.DOMAINS, "dataset")


def point_setting(point: Point, shared: Flags, shared_hparams: Hparams) -> tuple[Trainer, Flags]:
    """`shared` holds what the sweep's own flags give every job of `train`."""
    trainer = _TRAINERS[require_name(point.command, _TRAINERS, "command")]
    flags = {}
    for typed_name, typed in point.flags.items():
        name, declared = _find_flag(trainer, typed_name)
        if name in flags:
            raise UserError(f"the grid gives the flag {name} twice")
        flags[name] = _flag_value(name, declared, typed)
    if hparams := shared_hparams | as_values(point.hparams):
        flags["hparams"] = json.dumps(hparams, sort_keys=True)
    if (algorithm := trainer.flag("algorithm")) in flags:
        flags[algorithm] = algorithm_name(str(flags[algorithm]))
    if trainer is WILDS:
        data = {} if flags.get("stand-in") else {"data-root": shared["data_dir"]}
        return WILDS, data | flags

    if not flags.keys() >= {"dataset", "algorithm", "test_envs"}:
        raise UserError("a grid needs the flags dataset, algorithm and test_envs")
    flags["dataset"] = dataset_name(str(flags["dataset"]))
    if not isinstance(flags["test_envs"], list):
        flags["test_envs"] = [flags["test_envs"]]
    return TRAIN, with_job_seed(shared | {"hparams_seed": 0, "trial_seed": 0} | flags)


@cache
def _find_flag(trainer: Trainer, typed_name: str) -> tuple[str, Flag]:
    config = trainer.config
    fields = {own[2:]: field for field in config.flags() for own in config.spellings(field)}
    field = fields[require_name(typed_name, fields, "flag")]
    if field in _RESERVED:
        raise UserError(f"a grid cannot set the flag {typed_name}")
    return trainer.flag(field), config.flags()[field]


def _flag_value(name: str, declared: Flag, typed: Any) -> Any:
    """A name stays as it was typed. Two spellings of one number or switch give one job."""
    takes_several = declared.options.get("nargs") == "+"
    if isinstance(typed, list) and takes_several and all(isinstance(own, str) for own in typed):
        return list(map(_as_name, typed))
    if not isinstance(typed, str):
        raise UserError(f"in the grid, {typed} is not a value that the flag {name} takes")
    if takes_several:
        return _as_name(typed)
    spelt = typed.value if isinstance(typed, Unquoted) else _as_name(typed)
    if spelt is None or (isinstance(spelt, bool) and "const" in declared.options):
        return spelt
    try:
        value = declared.read(str(typed))
    except ValueError as error:
        raise UserError(f"in the grid, {name}: {error}") from None
    if isinstance(value, float):
        return spelt
    return value if isinstance(value, int) else _as_name(typed)


def _as_name(typed: str) -> str | int:
    """On a command line 2 and "2" are one value, which names a job as a number."""
    return int(typed) if re.fullmatch(r"0|[1-9][0-9]{0,30}", typed) else str(typed)
