"""Train one algorithm on some domains, and score it on the others. The same command resumes."""

from collections.abc import Sequence

from domainbed.config import TrainConfig
from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> TrainConfig:
    return common.parse_config(TrainConfig, TrainConfig.COMMAND, __doc__, argv)


def main(argv: Sequence[str] | None = None) -> None:
    config = parse_args(argv)
    from domainbed.runs import train

    train(config)


if __name__ == "__main__":
    common.run_command(main)
