"""From settings to jobs, with DomainBed's seeds and folder names, and their translators."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from domainbed.core import catalog
from domainbed.core.names import find_name
from domainbed.core.seeds import seed_hash
from domainbed.hyperparameters import parse_hparams
from sweeps.jobs import Job

TRAIN, TRAIN_MUNIT, WILDS = "domainbed.scripts.train", "domainbed.scripts.train_munit", "mbdg_wilds"
Flags = dict[str, Any]

_PLACES = ("data_dir", "data-root")
_TRANSLATOR_FLAGS = {
    TRAIN: ("dataset", "data_dir", "test_envs", "trial_seed", "holdout_fraction"),
    WILDS: (
        *("dataset", "data-root", "stand-in", "trial-index", "munit-config-path", "image-size"),
        *("short-epoch", "camelyon17-split-scheme", "fmow-split-scheme"),
    ),
}
_NO_CONTROL = (*catalog.MODEL_BASED, *catalog.SEGMENTERS)
_MUNIT_FLAG_BY_HPARAM = {"mbdg_config_path": "config", "image_size": "image_size"}


def _digest(flags: Flags) -> str:
    return hashlib.md5(
        json.dumps(flags, sort_keys=True).encode(), usedforsecurity=False
    ).hexdigest()


def identity(flags: Flags) -> str:
    """The same wherever the data is."""
    return _digest({name: value for name, value in flags.items() if name not in _PLACES})


def with_job_seed(flags: Flags) -> Flags:
    parts = ("dataset", "algorithm", "test_envs", "hparams_seed", "trial_seed")
    return {"seed": seed_hash(*(flags[name] for name in parts))} | flags


def make_jobs(settings: Iterable[tuple[str, Flags]], translate_all: bool = False) -> list[Job]:
    """For each module and its flags. Translators come first, each once, whoever needs them."""
    translators: dict[str, Job] = {}
    jobs: dict[str, Job] = {}
    for module, flags in settings:
        name, same_work = _digest(flags), identity(flags)
        if translate_all and module == TRAIN and flags["algorithm"] not in _NO_CONTROL:
            flags = flags | {"translated_validation": True}  # it leaves the training as it is
        if translator := _translator_job(module, flags):
            translators.setdefault(translator.name, translator)
        output_flag = "results-path" if module == WILDS else "output_dir"
        needs = translator.name if translator else None
        jobs[name] = Job(name, module, flags, output_flag, needs, same_work)
    return [*translators.values(), *jobs.values()]


def _translator_job(module: str, flags: Flags) -> Job | None:
    algorithm = flags.get("algorithm") or flags.get("train-alg", "")
    scored = flags.get("translated_validation") or flags.get("selection") == "translated"
    if algorithm not in catalog.MODEL_BASED and not scored:
        return None
    given = parse_hparams(flags.get("hparams"))
    known = ("mbdg_model_path", *_MUNIT_FLAG_BY_HPARAM)
    hparams = {find_name(name, known): value for name, value in given.items()}
    if "mbdg_model_path" in hparams or "model-path" in flags:
        return None
    own = {name: flags[name] for name in _TRANSLATOR_FLAGS[module] if name in flags}
    if module == WILDS:
        own |= {"train-alg": "MBDG", "translator-only": True}
    else:
        own |= {
            flag: hparams[name] for name, flag in _MUNIT_FLAG_BY_HPARAM.items() if name in hparams
        }
    trainer = WILDS if module == WILDS else TRAIN_MUNIT
    return Job(f"translators/{identity(own)}", trainer, own, None, identity=identity(own))
