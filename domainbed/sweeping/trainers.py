"""The commands that a sweep's jobs run."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from domainbed.config import RunConfig

Flags = dict[str, Any]  # by their spellings on the command line, without the dashes


class Trainer(NamedTuple):
    """Its parts go by name: they import torch, and mbdg_wilds is built on this package."""

    module: str
    config_name: str
    resolve_name: str
    prepare_name: str

    @property
    def config(self) -> type[RunConfig]:
        return pkgutil.resolve_name(self.config_name)

    @property
    def resolve(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(self.resolve_name)

    @property
    def prepare_run(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(self.prepare_name)

    def flag(self, field: str) -> str:
        return self.config.spelling(field).removeprefix("--")

    def read(self, flags: Flags) -> RunConfig:
        """The config that a job will have, once its flags have passed through a command line."""

        def as_typed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(str, value))
            return value if value is None or isinstance(value, bool) else str(value)

        values = {name: as_typed(value) for name, value in flags.items()}
        negated = {name[3:]: False for name in values if name.startswith("no-")}
        others = {name: value for name, value in values.items() if not name.startswith("no-")}
        return self.config.from_values(others | negated)


TRAIN = Trainer(
    "domainbed.scripts.train",
    "domainbed.config:TrainConfig",
    "domainbed.runs:resolved",
    "domainbed.runs:prepare_run",
)
WILDS = Trainer(
    "mbdg_wilds",
    "mbdg_wilds.config:WildsConfig",
    "mbdg_wilds.resolution:resolve",
    "mbdg_wilds.run:prepare_run",
)
TRAINERS = {trainer.module: trainer for trainer in (TRAIN, WILDS)}
