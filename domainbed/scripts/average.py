"""Average the weights of runs that share a start, into one model for `evaluate` and `predict`."""

from collections.abc import Sequence

from domainbed.config.average import AverageConfig
from domainbed.scripts import common


def main(argv: Sequence[str] | None = None) -> None:
    config = common.parse_config(AverageConfig, "domainbed.scripts.average", __doc__, argv)
    from domainbed.runs.averaging import average_runs

    average_runs(config)


if __name__ == "__main__":
    common.run_command(main)
