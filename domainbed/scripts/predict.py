"""Use a trained model: write masks for scans, or a table of classes for images."""

from collections.abc import Sequence

from domainbed.config import PredictConfig
from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> PredictConfig:
    return common.parse_config(PredictConfig, "domainbed.scripts.predict", __doc__, argv)


def main(argv: Sequence[str] | None = None) -> None:
    config = parse_args(argv)
    from domainbed.evaluation.prediction import predict

    predict(config)


if __name__ == "__main__":
    common.run_command(main)
