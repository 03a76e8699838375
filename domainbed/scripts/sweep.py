"""Launch a sweep, see how it stands, or clear its unfinished jobs. Launching again resumes."""

from collections.abc import Sequence

from domainbed.config.sweep import SweepConfig
from domainbed.scripts import common
from domainbed.sweeping.commands import sweep
from domainbed.sweeping.domainbed_names import Job as Job
from domainbed.sweeping.domainbed_names import make_args_list as make_args_list


def parse_args(argv: Sequence[str] | None = None) -> SweepConfig:
    return common.parse_config(SweepConfig, "domainbed.scripts.sweep", __doc__, argv)


def main(argv: Sequence[str] | None = None) -> None:
    config = parse_args(argv)
    status = sweep(config)
    if config.command != "delete_incomplete" and config.command_launcher != "dummy":
        status.raise_on_failure()


if __name__ == "__main__":
    common.run_command(main)
