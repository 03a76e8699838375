"""Find the method that does best on a new domain of your data, and how sure that is.

Each domain is held out in turn, for a few methods and trials. The same command resumes.
"""

from collections.abc import Sequence

from domainbed.config.compare import CompareConfig
from domainbed.scripts import common


def main(argv: Sequence[str] | None = None) -> None:
    config = common.parse_config(CompareConfig, "domainbed.scripts.compare", __doc__, argv)
    from domainbed.sweeping.comparing.command import compare

    compare(config)


if __name__ == "__main__":
    common.run_command(main)
