"""Train a MUNIT translator on the training domains' in-splits. The same command resumes."""

from collections.abc import Sequence

from domainbed.config import MunitConfig
from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> MunitConfig:
    return common.parse_config(MunitConfig, "domainbed.scripts.train_munit", __doc__, argv)


def main(argv: Sequence[str] | None = None) -> None:
    config = parse_args(argv)
    from domainbed.runs.munit.command import train_munit

    train_munit(config)


if __name__ == "__main__":
    common.run_command(main)
