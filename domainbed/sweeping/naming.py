"""A job's folder name and seed, which are DomainBed's. They hash only the flags that were given."""

import hashlib
import json

from domainbed.core.seeds import seed_hash
from domainbed.sweeping.trainers import Flags

_DATA_FOLDER = ("data_dir", "data-root")


def folder_name(flags: Flags) -> str:
    text = json.dumps(flags, sort_keys=True)
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def identity(flags: Flags) -> str:
    """The same wherever the data is."""
    return folder_name({name: value for name, value in flags.items() if name not in _DATA_FOLDER})


def with_job_seed(flags: Flags) -> Flags:
    parts = ("dataset", "algorithm", "test_envs", "hparams_seed", "trial_seed")
    return {"seed": seed_hash(*(flags[name] for name in parts))} | flags
