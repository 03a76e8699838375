"""What each command can be told. Nothing here imports torch."""

from domainbed.config.base import Config, Role, flag
from domainbed.config.evaluate import EvaluateConfig
from domainbed.config.munit import MunitConfig
from domainbed.config.predict import PredictConfig
from domainbed.config.shared import DataConfig, ExecutionConfig, RunConfig
from domainbed.config.train import TrainConfig

__all__ = [
    "Config",
    "DataConfig",
    "EvaluateConfig",
    "ExecutionConfig",
    "MunitConfig",
    "PredictConfig",
    "Role",
    "RunConfig",
    "TrainConfig",
    "flag",
]
