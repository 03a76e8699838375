"""`Job` and `make_args_list`, for scripts that were written for DomainBed's sweep."""

from collections.abc import Callable, Sequence
from typing import Any

from domainbed.config.sweep import SweepConfig
from domainbed.sweeping.naming import folder_name
from domainbed.sweeping.trainers import TRAIN, Flags
from sweeps import jobs
from sweeps.folder import SweepFolder


class Job:
    """One run of `train`, in the state that it had when this object was made."""

    NOT_LAUNCHED, INCOMPLETE, DONE = "Not launched", "Incomplete", "Done"

    def __init__(self, train_args: Flags, sweep_output_dir: str) -> None:
        self._job = jobs.Job(folder_name(train_args), TRAIN.module, train_args, "output_dir")
        self._root, sweep = str(sweep_output_dir), SweepFolder(str(sweep_output_dir))
        self.output_dir = str(sweep.path(self._job))
        self.train_args = train_args | {"output_dir": self.output_dir}
        self.command_str = self._job.command(self._root)
        names = {"not launched": self.NOT_LAUNCHED, "done": self.DONE}
        self.state = names.get(sweep.state(self._job), self.INCOMPLETE)

    def __str__(self) -> str:
        return f"{self.state}: {self.output_dir} {self._job.title()}"

    @staticmethod
    def launch(jobs: Sequence["Job"], launcher_fn: Callable[[list[str]], object]) -> None:
        for job in jobs:
            SweepFolder(job._root).path(job._job).mkdir(parents=True, exist_ok=True)
        launcher_fn([job.command_str for job in jobs])

    @staticmethod
    def delete(jobs: Sequence["Job"]) -> None:
        """It leaves those that are done, queued or running."""
        for job in jobs:
            SweepFolder(job._root).delete_unless_live(job._job)


def make_args_list(
    n_trials: int,
    dataset_names: Sequence[str],
    algorithms: Sequence[str],
    n_hparams_from: int,
    n_hparams: int,
    steps: int | None,
    data_dir: str,
    task: str,
    holdout_fraction: float,
    single_test_envs: bool,
    hparams: Any,
) -> list[Flags]:
    """The flags of each job of a random search."""
    from domainbed.sweeping.planning import random_search  # it imports torch

    flags = {
        "n_trials": n_trials,
        "datasets": dataset_names,
        "algorithms": algorithms,
        "n_hparams_from": n_hparams_from,
        "n_hparams": n_hparams,
        "steps": steps,
        "data_dir": data_dir,
        "task": task,
        "holdout_fraction": holdout_fraction,
        "single_test_envs": single_test_envs,
        "hparams": hparams,
    }
    return list(random_search(SweepConfig.from_values(flags | {"output_dir": ""})))
