"""Use a trained model: write masks for scans, or a table of classes for images."""

import argparse
from collections.abc import Sequence

from domainbed.scripts import common


def parse_args(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = common.Parser("domainbed.scripts.predict", __doc__)
    add = parser.add_argument
    add("--run_dir", required=True, help="the --output_dir of a run of train, or a model file")
    add("--input", required=True, help="a scan, a DICOM folder, an image, or a folder of these")
    add("--output", required=True, help="a folder for masks, or a .csv file for classes")
    add(
        "--weights",
        choices=["selected", "last"],
        default="selected",
        help="which of the run's two models (default: %(default)s)",
    )
    common.add_npy_spacing_flag(parser, "as in training")
    add("--overwrite", action="store_true", help="replace earlier results in --output")
    common.add_runtime_flags(parser)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_args(argv)
    from domainbed.evaluation.prediction import predict

    predict(args)


if __name__ == "__main__":
    common.run_command(main)
