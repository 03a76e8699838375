"""The flags of `evaluate`."""

from dataclasses import dataclass
from pathlib import Path

from domainbed.config import readers
from domainbed.config.base import flag
from domainbed.config.shared import ExecutionConfig


@dataclass(frozen=True, kw_only=True)
class EvaluateConfig(ExecutionConfig):
    run_dir: str = flag(
        "", readers.text, "the --output_dir of a run of train, or a model file", required=True
    )
    input: str | None = flag(
        None,
        readers.text,
        "labelled images: a folder of classes, a folder of domains or a manifest "
        "(default: the run's held-out domains)",
    )
    output: str = flag("", readers.text, "a folder for the scores and the page", required=True)
    weights: str = flag(
        "selected",
        readers.one_of("selected", "last"),
        "which of the run's two models: selected (default) or last",
    )
    data_dir: str | None = flag(None, readers.text, "where the run's own data is, if it has moved")
    group_by: str | None = flag(
        None, readers.text, "as for train; intervals resample whole groups (default: the run's)"
    )
    paired: bool = flag(
        False, readers.switch, "allow groups that the model trained on; results are labelled so"
    )
    copies: str = flag(
        "refuse",
        readers.one_of("refuse", "drop", "keep"),
        "what to do with images that the run has seen: refuse to score (default), drop them, or "
        "keep them and label the results so",
    )
    overwrite: bool = flag(False, readers.switch, "replace earlier results in --output")

    @property
    def output_folder(self) -> Path:
        return Path(self.output).expanduser()
