"""Fetch benchmarks, verify them, and lay them out for train. The same command resumes."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = common.Parser("domainbed.scripts.download", __doc__)
    add = parser.add_argument
    add("--data_dir", required=True, help="the folder that will hold the datasets")
    add(
        "--datasets",
        nargs="+",
        default=["TerraIncognita"],
        help="MNIST, VLCS, PACS, OfficeHome, TerraIncognita, DomainNet, SVIRO, WILDSCamelyon, "
        "WILDSFMoW or Spawrious (default: TerraIncognita, as in DomainBed)",
    )
    add(
        "--archive",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="zip or tar files of one dataset that you already have, in place of the download",
    )
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_args(argv)
    from domainbed.datasets import download as downloads

    names = list(dict.fromkeys(map(downloads.recipe_name, args.datasets)))
    archives = [Path(archive).expanduser() for archive in args.archive]
    if archives and len(names) > 1:
        raise UserError("--archive is for one dataset at a time")
    if absent := [archive for archive in archives if not archive.is_file()]:
        raise UserError(f"{absent[0]} is not a file")
    root, faults = Path(args.data_dir).expanduser(), []
    for name in names:  # one dead link does not keep the others from arriving
        try:
            print(f"{name} is in {downloads.install(name, root, archives)}")
        except UserError as error:
            faults.append(f"{name}: {error}")
    if faults:
        raise UserError("; ".join(faults))


if __name__ == "__main__":
    common.run_command(main)
