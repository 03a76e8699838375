"""The flags of `train_munit`."""

from dataclasses import dataclass

from domainbed.config import readers
from domainbed.config.base import Role, flag
from domainbed.config.shared import DataConfig, ExecutionConfig


@dataclass(frozen=True, kw_only=True)
class MunitConfig(ExecutionConfig, DataConfig):
    config: str | None = flag(
        None,
        readers.path,
        "MUNIT's YAML file, or ours: small, narrow, 96px or 224px (default: by image size)",
    )
    steps: int | None = flag(
        None, readers.positive, "iterations, in place of the config's max_iter"
    )
    checkpoint_freq: int | None = flag(
        None,
        readers.positive,
        "iterations between checkpoints and samples, in place of snapshot_save_iter",
    )
    image_size: int | None = flag(
        None, readers.positive, "the side that folder datasets are resized to (default: 224)"
    )
    output_dir: str | None = flag(
        None,
        readers.path,
        "where to write the translator (default: the cache, where train looks for it)",
        Role.PLACE,
        spellings=("--output_dir", "--output_path"),
    )
    max_cpu_hours: float | None = flag(
        None,
        readers.number,
        "stop at once if training on a CPU would take longer than this",
        Role.EXECUTION,
    )
    resume: bool = flag(
        False, readers.switch, "MUNIT's flag; a run always resumes here", Role.EXECUTION
    )
