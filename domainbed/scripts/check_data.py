"""Read every file of a dataset, count its classes, list what is wrong, and draw some samples."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from domainbed.core.errors import UserError
from domainbed.scripts import common

if TYPE_CHECKING:
    from domainbed.checks import Findings

_LINES_SHOWN = 20  # of each kind of warning


def parse_args(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = common.Parser("domainbed.scripts.check_data", __doc__)
    add = parser.add_argument
    add("--data_dir", required=True, help="as for train")
    add("--dataset", help="as for train (default: ImageFolder, Manifest or Volumes, as it looks)")
    add("--group_by", help="as for train: a manifest's column, or a pattern on each file's path")
    add("--output", help="the contact sheet, a .png file (default: contact_sheet.png, replaced)")
    add("--overwrite", action="store_true", help="replace the file that --output names")
    add("--all", action="store_true", help=f"list every warning, and not {_LINES_SHOWN} of a kind")
    add(
        "--npy_spacing",
        type=float,
        nargs="+",
        metavar="MM",
        help="for .npy scans, the spacing along each array axis",
    )
    return parser.parse_args(argv)


def _check(root: Path, args: argparse.Namespace) -> "Findings":
    from domainbed import datasets
    from domainbed.checks.images import check_images
    from domainbed.datasets.layout import dataset_by_layout

    dataset = datasets.get_dataset_class(args.dataset or dataset_by_layout(root))
    if dataset is datasets.Volumes:
        from domainbed.checks.scans import check_scans

        return check_scans(root, args.npy_spacing)
    if not issubclass(dataset, datasets.ImageFiles):
        raise UserError(f"{dataset.__name__} has no image files or scans to check")
    return check_images(dataset, root, args.group_by)


def _print_list(title: str, lines: list[str], limit: int | None) -> None:
    if lines:
        print(f"\n{title} ({len(lines)}):", *lines[:limit], sep="\n  ")
    if limit and len(lines) > limit:
        print("  --all lists the rest")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_args(argv)
    from domainbed.core.files import refuse_to_replace
    from domainbed.reports.contact_sheet import save_contact_sheet
    from domainbed.reports.formats import aligned

    output = Path(args.output or "contact_sheet.png").expanduser()
    if output.suffix.lower() != ".png":
        raise UserError("--output must be a .png file")
    refuse_to_replace(output, [], args.overwrite or not args.output)
    findings = _check(Path(args.data_dir).expanduser(), args)

    print(*aligned(findings.table), sep="\n")
    for title, lines in findings.warnings.items():
        _print_list(title, lines, None if args.all else _LINES_SHOWN)
    for title, lines in findings.faults.items():
        _print_list(title, lines, None)
    output.parent.mkdir(parents=True, exist_ok=True)
    save_contact_sheet(findings.sheet, output)
    print(f"\nSamples are in {output}")
    if count := sum(map(len, findings.faults.values())):
        raise UserError(f"{count} file(s) cannot be read; repair or remove them before training")


if __name__ == "__main__":
    common.run_command(main)
