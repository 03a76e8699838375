"""What every run of `train` does. Whatever can be refused is refused before anything is written."""

import argparse
import platform
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from domainbed.algorithms import get_algorithm_class
from domainbed.algorithms.registry import is_distributable
from domainbed.core.distributed import world
from domainbed.core.errors import UserError
from domainbed.core.plugins import is_outside
from domainbed.core.transcript import transcript
from domainbed.core.version import __version__
from domainbed.datasets import Dataset
from domainbed.engine.loop import train
from domainbed.engine.run_folder import RunFolder
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.engine.task import Schedule, Task
from domainbed.hyperparameters import Hparams
from domainbed.models import MODEL_FILES
from domainbed.tasks.supervised import Setup


class Run(ABC):
    """A subclass loads its data, completes `hparams`, and then calls `build`."""

    dataset: Dataset
    hparams: Hparams
    # These may differ when a run resumes: they are places or spellings, and fingerprints stand in.
    PLACES = frozenset({"data_dir", "output_dir", "hparams"})

    def __init__(self, args: argparse.Namespace, backend: str | None = None) -> None:
        self.args = args
        self.algorithm_class = get_algorithm_class(args.algorithm)
        self.runtime = Runtime.start(args.eager, args.deterministic, backend)
        if world().size > 1 and not is_distributable(self.algorithm_class):
            raise UserError(
                f"{args.algorithm} is not known to give the same result in several processes as "
                "in one; run it without torchrun"
            )
        args.selection = args.selection or self.algorithm_class.SELECTION
        if self.algorithm_class.ADAPTS:
            args.task = "domain_adaptation"
        may_adapt = self.algorithm_class.CAN_ADAPT or is_outside(self.algorithm_class)
        if args.task == "domain_adaptation" and not may_adapt:
            raise UserError(f"{args.algorithm} cannot adapt: it reads no unlabelled images")

    def build(
        self,
        input_shape: Sequence[int],
        num_classes: int,
        num_domains: int,
        schedule: Schedule,
        **identity: Any,
    ) -> None:
        """Make the algorithm, and name the folder. `identity` is what else decides the results."""
        args, self.schedule = self.args, schedule
        world().local_size(self.hparams["batch_size"], "batch_size")
        if self.hparams["batch_size"] < (least := self.algorithm_class.MIN_BATCH_SIZE):
            raise UserError(f"{args.algorithm} needs a batch_size of at least {least}")
        seed_everything(args.seed, "weights")
        self.algorithm = self.algorithm_class(
            input_shape, num_classes, num_domains, _RequiredHparams(self.hparams)
        )
        self._shapes = {
            "model_input_shape": tuple(input_shape),
            "model_num_classes": num_classes,
            "model_num_domains": num_domains,
        }
        self._fingerprint = self.dataset.fingerprint()
        configuration = {
            "args": self._without_places(vars(args)),
            "hparams": self._without_places(self.hparams),
            "data_fingerprint": self._fingerprint,
        }
        self.folder = RunFolder(Path(args.output_dir).expanduser(), configuration | identity)

    def _without_places(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in self.PLACES}

    def setup(self, model_description: dict[str, Any], provenance: dict[str, Any]) -> Setup:
        provenance = {
            "algorithm": self.args.algorithm,
            "dataset": self.args.dataset,
            "domains": dict(zip(self.dataset.domain_names, self.dataset.sizes(), strict=True)),
            "data_fingerprint": self._fingerprint,
            **provenance,
            "fixed_inputs": self.fixed_inputs(),
            "processes": world().size,
            "device": torch.cuda.get_device_name() if self.runtime.on_gpu else "cpu",
            "versions": {
                "domainbed": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "timm", "numpy", "pillow")},
            },
        }
        description = self._shapes | model_description
        args = vars(self.args)
        return Setup(
            self.algorithm, self.runtime, self.schedule, args, self.hparams, description, provenance
        )

    def fixed_inputs(self) -> dict[str, Any]:
        """Fingerprints that no seed changes: runs are repeats only if they agree on these."""
        return {} if self.dataset.DRAWN_FOR_EACH_TRIAL else {"data": self._fingerprint}

    @abstractmethod
    def task(self) -> Task: ...

    @abstractmethod
    def print_scores(self, summary: dict[str, Any]) -> None: ...

    def execute(self) -> dict[str, Any]:
        folder = self.folder
        with folder.claimed(), transcript(folder.path):
            self.print_plan()
            summary = folder.read_summary() if folder.is_done() else train(self.task(), folder)
            if self.args.skip_model_save and world().is_leader:
                (folder.path / MODEL_FILES["selected"]).unlink(missing_ok=True)
            print(f"\nResults are in {folder.path}")
            print(f"Selected by {summary['selection']}: step {summary['step']}")
            self.print_scores(summary)
        return summary

    def print_plan(self) -> None:
        names = self.dataset.domain_names
        held_out = [names[env] for env in self.args.test_envs]
        training = [name for name in names if name not in held_out]
        print(
            f"{self.args.algorithm} on {self.args.dataset} ({self.runtime.device}): "
            f"training on {', '.join(training)}; holding out {', '.join(held_out)}"
        )


class _RequiredHparams(dict[str, Any]):
    """Outside algorithms read names that nobody declared, and that the user may have left out."""

    def __missing__(self, name: str) -> Any:
        raise _MissingHparamError(f"the algorithm needs {name!r}; give it in --hparams")


class _MissingHparamError(UserError, KeyError):
    __str__ = UserError.__str__
