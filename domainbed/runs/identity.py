"""What makes a run this run and no other, and what it ran on."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from domainbed.config import RunConfig
from domainbed.core.code_digest import code_digest
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.plugins import is_outside
from domainbed.core.version import __version__
from domainbed.engine.device import device_name
from domainbed.engine.run_folder import Identity, RunFolder
from domainbed.engine.runtime import Runtime
from domainbed.hparams_registry import Declarations
from domainbed.hyperparameters import Hparams
from domainbed.runs.stored import StoredRun, without_paths
from domainbed.runs.translation import RunTranslator

_NOT_IN_VERSION_1 = ("code", "splits_fingerprint")


def run_folder(
    config: RunConfig,
    hparams: Hparams,
    declared: Declarations,
    fingerprints: dict[str, Any],
    changes: dict[str, Any],
) -> RunFolder:
    """The config's folder. A run stored there must agree in all these, apart from `changes`."""

    def read_stored(folder: Path) -> Identity | None:
        if (stored := StoredRun.read(config)) is None:
            return None
        stored.identity["args"] |= changes
        was, now = stored.identity.get("data_fingerprint"), fingerprints["data_fingerprint"]
        if was != now and stored.identity["args"] == config.identity():
            raise UserError(
                f"{folder} holds results on other data than {config.data_dir or 'this'} "
                f"(data_fingerprint is {was} there and {now} here); choose another folder"
            )
        unrecorded = {name: fingerprints.get(name) for name in _NOT_IN_VERSION_1}
        return unrecorded | stored.identity | {"hparams": stored.hparams(declared)}

    identity = {
        "args": config.identity(),
        "hparams": without_paths(hparams),
        **fingerprints,
        "given": sorted(config.given),
    }
    return RunFolder(config.output_folder, identity, read_stored)


def outside_code(
    algorithm: type, dataset: type, translation: RunTranslator | None
) -> dict[str, str]:
    """Digests of the parts that the user wrote."""
    digests = {
        f"the {part}'s code": code_digest(found)
        for part, found in (("algorithm", algorithm), ("dataset", dataset))
        if is_outside(found)
    }
    if translation and translation.code:
        digests["the translator's code"] = translation.code
    return digests


def environment(runtime: Runtime) -> dict[str, Any]:
    return {
        "processes": world().size,
        "device": device_name(runtime.device),
        "versions": {
            "domainbed": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "timm", "numpy", "pillow")},
        },
    }


class RequiredHparams(dict[str, Any]):
    """Outside algorithms read names that nobody declared, and that the user may have left out."""

    def __missing__(self, name: str) -> Any:
        raise _MissingHparamError(f"the algorithm needs {name!r}; give it in --hparams")


class _MissingHparamError(UserError, KeyError):
    __str__ = UserError.__str__
