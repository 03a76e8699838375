"""The flags of `sweep`, `collect_results` and `list_top_hparams`."""

import json
import os
from dataclasses import dataclass
from typing import Any

from domainbed.config import readers
from domainbed.config.base import Config, Role, flag
from domainbed.config.train import TrainConfig
from domainbed.core.plugins import as_json_values, qualified_name

COMMANDS = ("launch", "status", "delete_incomplete")
RULES = ("training_domain", "translated", "leave_one_out", "oracle")
MAX_JOBS_PER_DEVICE = 1024

_texts = readers.several(readers.text)


def class_name(value: Any) -> str:
    """Another process must import a class, so it goes by its name. Ours have short ones."""
    if not isinstance(value, type):
        return readers.text(value)
    return value.__name__ if value.__module__.startswith("domainbed.") else qualified_name(value)


def _json_text(value: Any) -> str:
    """Text stays as it was typed: a job's folder is named after it."""
    hparams = readers.hparams(value)
    return value if isinstance(value, str) else json.dumps(as_json_values(hparams), sort_keys=True)


def as_in_train(name: str) -> Any:
    own = TrainConfig.flags()[name]
    return flag(own.default, own.read, own.help, own.role)


def _launcher(value: Any) -> Any:
    return value if callable(value) else readers.text(value)


@dataclass(frozen=True, kw_only=True)
class LaunchConfig(Config):
    """For commands that launch jobs."""

    output_dir: str = flag(None, readers.path, "the sweep's folder", Role.PLACE, required=True)
    data_dir: str | None = flag(None, readers.path, "the folder that holds the data", Role.PLACE)
    n_trials: int = flag(3, readers.positive, "trial seeds (default: 3)")
    test_envs: tuple[str | int, ...] = flag(
        (),
        readers.several(readers.domain),
        "hold out only these domains",
        nargs="+",
        metavar="DOMAIN",
    )
    steps: int | None = flag(None, readers.positive, "passed to train")
    hparams_text: str | None = flag(
        None, _json_text, "passed to train", spellings=("--hparams",), metavar="JSON"
    )
    holdout_fraction: float = flag(0.2, readers.fraction, "passed to train")
    group_by: str | None = as_in_train("group_by")
    paired: bool = as_in_train("paired")
    copies: str = as_in_train("copies")

    command_launcher: Any = flag(
        "local",
        _launcher,
        "local (default), multi_gpu, slurm, dummy, or package.module:function",
        Role.EXECUTION,
    )
    jobs_per_device: int = flag(
        1, readers.whole(1, MAX_JOBS_PER_DEVICE), "run several small jobs at once", Role.EXECUTION
    )
    slurm: tuple[str, ...] = flag(
        (),
        _texts,
        "submitit's options, such as partition=gpu time=10:00:00 mem=32G",
        Role.EXECUTION,
        nargs="+",
        action="extend",
        metavar="NAME=VALUE",
    )
    skip_confirmation: bool = flag(False, readers.switch, "do not ask first", Role.EXECUTION)

    @property
    def root(self) -> str:
        return os.path.expanduser(self.output_dir)

    def flags_for_jobs(self, *others: str) -> dict[str, Any]:
        """Those for groups and copies, and `others`. A default stays out of the jobs' names."""
        values, declared = self.values(), self.flags()
        names = ("group_by", "paired", "copies", *others)
        return {name: values[name] for name in names if values[name] != declared[name].default}


@dataclass(frozen=True, kw_only=True)
class SweepConfig(LaunchConfig):
    command: str = flag(
        "launch", readers.one_of(*COMMANDS), "what to do", spellings=("command",), choices=COMMANDS
    )
    grid: tuple[str, ...] = flag(
        (), _texts, "a YAML grid, or the name of a shipped one", action="append"
    )
    datasets: tuple[str, ...] = flag(
        (),
        readers.several(class_name),
        "for the random search (default: all benchmarks)",
        nargs="+",
    )
    algorithms: tuple[str, ...] = flag(
        (),
        readers.several(class_name),
        "for the random search (default: all classifiers)",
        nargs="+",
    )
    n_hparams: int = flag(20, readers.positive, "settings of the random search (default: 20)")
    n_hparams_from: int = flag(0, readers.whole(0), "the first of those settings to run")
    selection: tuple[str, ...] = flag(
        (),
        readers.several(readers.one_of(*RULES)),
        f"run only what these rules need: {', '.join(RULES)}",
        nargs="+",
        metavar="RULE",
    )
    single_test_envs: bool = flag(False, readers.switch, "no jobs for leave-one-out selection")
    task: str = flag("domain_generalization", readers.text, "passed to train")
    uda_holdout_fraction: float | None = flag(None, readers.fraction, "passed to train")
    seed: int = flag(0, readers.whole(0, 0), "only 0: each job derives its own")
    skip_data_check: bool = flag(
        False,
        readers.switch,
        "launch without reading the data here, if only the jobs' machines can see it",
        Role.EXECUTION,
    )

    @property
    def searches(self) -> bool:
        """Whether there is a random search, beside any grids."""
        return bool(self.datasets or self.algorithms or not self.grid)


@dataclass(frozen=True, kw_only=True)
class ResultsConfig(Config):
    """For commands that read finished runs."""

    input_dir: str = flag(None, readers.path, "a folder with runs anywhere below it", required=True)
    split_by: tuple[str, ...] = flag(
        (), _texts, "give each value of these hyperparameters a row", nargs="+", metavar="NAME"
    )
    choose_among: tuple[str, ...] = flag(
        (),
        _texts,
        "choose the best value of these switches, which otherwise get a row for each",
        nargs="+",
        metavar="NAME",
    )


@dataclass(frozen=True, kw_only=True)
class CollectConfig(ResultsConfig):
    format: str = flag(
        "text",
        readers.one_of("text", "markdown", "latex", "csv"),
        "text (default), markdown, latex or csv; also written to results.*",
    )
    latex: bool = flag(False, readers.switch, "the same as --format latex")
    html: bool = flag(False, readers.switch, "also write report.html")
    baseline: str | None = flag(
        None,
        readers.text,
        "the row that segmenters are tested against (default: the source-only UNet)",
        metavar="ROW",
    )


@dataclass(frozen=True, kw_only=True)
class TopHparamsConfig(ResultsConfig):
    dataset: str = flag(None, class_name, "of the search", required=True)
    algorithm: str = flag(None, class_name, "of the search", required=True)
    test_envs: str = flag(
        None,
        readers.text,
        "the held-out domain, by index or name; `test` for WILDS",
        required=True,
        metavar="DOMAIN",
    )
