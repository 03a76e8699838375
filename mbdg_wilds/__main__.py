"""Train on Camelyon17 or FMoW, select the epoch on OOD validation, and score the test set.

Defaults are each dataset's official recipe. The same command resumes.
"""

from collections.abc import Sequence

from domainbed.scripts import common
from mbdg_wilds.config import WildsConfig


def parse_args(argv: Sequence[str] | None = None) -> WildsConfig:
    return common.parse_config(WildsConfig, WildsConfig.COMMAND, __doc__, argv)


def main(argv: Sequence[str] | None = None) -> None:
    config = parse_args(argv)
    from mbdg_wilds.run import train

    train(config)


if __name__ == "__main__":
    common.run_command(main)
