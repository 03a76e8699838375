"""Score a trained model on labelled data, with intervals, and write a page about it."""

from collections.abc import Sequence

from domainbed.config import EvaluateConfig
from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> EvaluateConfig:
    return common.parse_config(EvaluateConfig, "domainbed.scripts.evaluate", __doc__, argv)


def main(argv: Sequence[str] | None = None) -> None:
    config = parse_args(argv)
    from domainbed.runs.evaluation import evaluate

    evaluate(config)


if __name__ == "__main__":
    common.run_command(main)
