"""The settings that a run's folder holds, in today's terms, whichever version stored them."""

import json
from pathlib import Path
from typing import Any

from domainbed.config import RunConfig
from domainbed.core.catalog import TRANSLATOR_PATHS
from domainbed.core.names import find_name
from domainbed.datasets import get_dataset_class
from domainbed.engine.run_folder import Identity, stored_identity
from domainbed.hparams_registry import SWITCHES, Declarations, former_values
from domainbed.hyperparameters import Hparams

# Version 1's default steps, checkpoint_freq and checkpoint_freq under SWAD, which it stored as
# null. Those of a benchmark are fixed by its protocol.
_VERSION_1_SCHEDULES = {
    "ColoredDigits": (1001, 100, 100),
    "ImageFolder": (5001, 300, 100),
    "Manifest": (5001, 300, 100),
    "PelvicPhantom": (400, 100, 100),
    "Volumes": (5000, 500, 500),
}


class StoredRun:
    """A value that the user left to its default then, and does again now, stays what it was."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity

    @classmethod
    def read(cls, config: RunConfig) -> "StoredRun | None":
        """The run in the config's folder, if that has results."""
        if (identity := stored_identity(config.output_folder)) is None:
            return None
        if "args" not in identity:  # a translator's folder
            return cls({"args": {}, "hparams": {}, "given": []} | identity)
        if identity["format"] == 1:
            identity = _from_version_1(identity, config)
        flags = config.flags()
        args = {name: identity["args"].get(name, flags[name].former) for name in config.identity()}
        return cls(identity | {"args": args})

    def is_like(self, config: RunConfig) -> bool:
        """Another algorithm's or dataset's defaults would mean nothing here."""
        stored, wanted = self.identity["args"], config.identity()
        return all(stored.get(name) == wanted[name] for name in ("algorithm", "dataset"))

    @property
    def steps(self) -> int:
        return self.identity["args"]["steps"]

    def was_given(self, name: str) -> bool:
        return name in self.identity["given"]

    def kept_flags(self, config: RunConfig) -> dict[str, Any]:
        given = config.given.union(self.identity["given"], ("algorithm", "dataset"))
        return {name: value for name, value in self.identity["args"].items() if name not in given}

    def kept_hparams(self, declared: Declarations) -> Hparams:
        return {
            name: value
            for name, value in self.hparams(declared).items()
            if name in declared and not self.was_given(f"hparams.{name}")
        }

    def kept_choices(self) -> Hparams:
        """Those that decide which other hyperparameters there are."""
        stored = self.identity["hparams"]
        names = stored.keys() & SWITCHES
        return {name: stored[name] for name in names if not self.was_given(f"hparams.{name}")}

    def hparams(self, declared: Declarations) -> Hparams:
        """With the former value of each one that is newer than the run."""
        hparams = without_paths(former_values(declared)) | self.identity["hparams"]
        if "swad" not in declared and not hparams.get("swad"):  # false is the same as left out
            hparams.pop("swad", None)
        return hparams


def without_paths(hparams: Hparams) -> Hparams:
    """A translator's files may move: its fingerprint stands in for them."""
    return {name: value for name, value in hparams.items() if name not in TRANSLATOR_PATHS}


def _from_version_1(identity: Identity, config: RunConfig) -> Identity:
    """It did not say which values were the user's, and left a few out of run.json."""
    record, flags = _first_record(config.output_folder), config.flags()
    args = dict(identity["args"])
    if "trial_index" in args:  # the WILDS trainer's
        args["trial_seed"] = args["trial_index"]
        args[f"{args['dataset']}_split_scheme"] = args["split_scheme"]
    hparams = without_paths(record.get("hparams", {})) | identity["hparams"]

    given = [n for n, value in args.items() if n in flags and value not in (None, flags[n].former)]
    user_hparams = json.loads((record.get("args", {}).get("hparams") or "{}").encode())
    given += [f"hparams.{find_name(name, [*hparams, *TRANSLATOR_PATHS])}" for name in user_hparams]
    if record.get("args", {}).get("munit_config_path"):
        given.append("munit_config_path")

    if "steps" in args and "steps" in flags:
        usual = _version_1_schedule(args["dataset"], config.dataset, bool(hparams.get("swad")))
        args |= {name: args[name] or usual[name] for name in usual}
    if identity.get("translator"):
        hparams["translator"] = "munit"
    return identity | {"args": args, "hparams": hparams, "given": given}


def _version_1_schedule(name: str, dataset: Any, swad: bool) -> dict[str, int]:
    if name in _VERSION_1_SCHEDULES:
        steps, frequency, swad_frequency = _VERSION_1_SCHEDULES[name]
    else:
        own = get_dataset_class(dataset)
        steps, frequency, swad_frequency = (
            own.N_STEPS,
            own.CHECKPOINT_FREQ,
            own.SWAD_CHECKPOINT_FREQ,
        )
    return {"steps": steps, "checkpoint_freq": swad_frequency if swad else frequency}


def _first_record(folder: Path) -> dict[str, Any]:
    try:
        with (folder / "results.jsonl").open("rb") as results:
            return json.loads(results.readline())
    except (FileNotFoundError, ValueError):  # it was killed before its first checkpoint
        return {}
