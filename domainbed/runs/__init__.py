"""From a configuration to a finished run. Each kind of run is one folder."""

import pkgutil
from typing import Any

from domainbed.algorithms import get_algorithm_class
from domainbed.config import TrainConfig
from domainbed.core.code_digest import steady_digests
from domainbed.core.errors import as_user_errors
from domainbed.engine.runtime import Runtime
from domainbed.runs.base import Run
from domainbed.runs.resolution import resolve

# By an algorithm's TASK. They are imported when needed, since each has libraries of its own.
KINDS = {
    "classification": "domainbed.runs.classification.run:ClassificationRun",
    "segmentation": "domainbed.runs.segmentation.run:SegmentationRun",
}


def _kind(config: TrainConfig) -> type[Run[Any]]:
    return pkgutil.resolve_name(KINDS[get_algorithm_class(config.algorithm).TASK])


def resolved(config: TrainConfig) -> TrainConfig:
    """Checked and complete, as far as that is possible without loading the data."""
    return resolve(config, _kind(config))


def prepare_run(config: TrainConfig, runtime: Runtime) -> Run[Any]:
    """A run that has passed every check and has written nothing, apart from caches."""
    return _kind(config)(resolved(config), runtime)


def train(config: TrainConfig) -> dict[str, Any]:
    with (
        as_user_errors(),
        steady_digests(),
        Runtime.started(config) as runtime,
    ):
        return prepare_run(config, runtime).execute()
