"""From settings to jobs, each under the name that its work already has."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from domainbed.core import catalog
from domainbed.reports.records import first_record
from domainbed.sweeping.munit_jobs import default_munit, munit_job
from domainbed.sweeping.naming import folder_name, identity
from domainbed.sweeping.trainers import TRAIN, Flags, Trainer
from sweeps.folder import SweepFolder
from sweeps.jobs import Job

_NO_CONTROL = (*catalog.MODEL_BASED, *catalog.SEGMENTERS)
# Those that DomainBed's sweep gives a job.
_SEARCH_FLAGS = (
    *("dataset", "algorithm", "test_envs", "holdout_fraction", "hparams_seed", "task"),
    *("trial_seed", "seed", "steps", "hparams"),
)


def make_jobs(
    settings: Iterable[tuple[Trainer, Flags]], root: str, translate_all: bool = False
) -> list[Job]:
    """Translators come first, each once, whoever needs them."""
    translators: dict[str, Job] = {}
    jobs: dict[str, Job] = {}
    for trainer, flags in settings:
        name, same_work = folder_name(flags), identity(flags)
        if translate_all and trainer is TRAIN and flags["algorithm"] not in _NO_CONTROL:
            flags = flags | {"translated_validation": True}  # it leaves the training as it is
        needs = None
        if need := default_munit(trainer, flags):
            translator = munit_job(trainer, flags, need)
            if need.is_asked_for or translator.name not in translators:
                translators[translator.name] = translator
            needs = translator.name
        flags = _with_negations(trainer, flags)
        jobs[name] = Job(name, trainer.module, flags, trainer.flag("output_dir"), needs, same_work)
    return _under_earlier_names([*translators.values(), *jobs.values()], root)


def _with_negations(trainer: Trainer, flags: Flags) -> Flags:
    """To leave a switch out does not turn it off, if a recipe decides its default."""
    if not any(value is False for value in flags.values()):
        return flags
    declared = trainer.config.flags()
    by_recipe = [trainer.flag(name) for name in declared if declared[name].default is None]
    off = [name for name in by_recipe if flags.get(name) is False]
    others = {name: value for name, value in flags.items() if name not in off}
    return others | {f"no-{name}": True for name in off}


def _under_earlier_names(jobs: list[Job], root: str) -> list[Job]:
    """A folder's name depends on the data's path. Work that has a folder keeps it if data moves."""
    earlier = {job.identity: job.name for job in SweepFolder(root).planned_jobs()}
    known_names = {*earlier.values(), *(job.name for job in jobs)}
    theirs = dict(_finished_by_domainbed(Path(root), known_names))
    if count := sum(job.identity in theirs for job in jobs):
        print(
            f"DomainBed finished {count} job(s) with another --data_dir. It kept no fingerprint, "
            "so that is taken to be the same data."
        )
    earlier = theirs | earlier
    return [job._replace(name=earlier.get(job.identity, job.name)) for job in jobs]


def _finished_by_domainbed(root: Path, known_names: set[str]) -> Iterator[tuple[str, str]]:
    """Identities and names. Its launcher leaves no plan, but each record has its job's flags."""
    for name in sorted(set(os.listdir(root) if root.is_dir() else ()) - known_names):
        is_theirs = (root / name / "done").exists() and not (root / name / "run.json").exists()
        if is_theirs and (args := first_record(root / name).get("args")):
            yield identity({k: args[k] for k in _SEARCH_FLAGS if args.get(k) is not None}), name
