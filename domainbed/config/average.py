"""The flags of `average`."""

from dataclasses import dataclass

from domainbed.config import readers
from domainbed.config.base import Config, flag
from domainbed.config.shared import weights_flag


@dataclass(frozen=True, kw_only=True)
class AverageConfig(Config):
    run_dirs: tuple[str, ...] = flag(
        (),
        readers.several(readers.path),
        "two or more runs of classifiers that share a start",
        nargs="+",
        metavar="RUN",
        required=True,
    )
    output_dir: str = flag("", readers.path, "a new folder for the average", required=True)
    weights: str = weights_flag()
