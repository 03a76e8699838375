"""Choose each result of a sweep by the selection rules, and print and write the tables."""

from collections.abc import Sequence

from domainbed.config.sweep import CollectConfig
from domainbed.reports.domainbed_names import format_mean as format_mean
from domainbed.reports.domainbed_names import print_table as print_table
from domainbed.scripts import common
from domainbed.sweeping.collecting import collect_results


def main(argv: Sequence[str] | None = None) -> None:
    command = "domainbed.scripts.collect_results"
    collect_results(common.parse_config(CollectConfig, command, __doc__, argv))


if __name__ == "__main__":
    common.run_command(main)
