"""The flags of `predict`."""

from dataclasses import dataclass

from domainbed.config import readers
from domainbed.config.base import flag
from domainbed.config.shared import ExecutionConfig, weights_flag


@dataclass(frozen=True, kw_only=True)
class ScanConfig(ExecutionConfig):
    """For commands that may run a model on scans."""

    mirror: bool = flag(
        False, readers.switch, "for scans, average with the left-right mirror image's prediction"
    )
    npy_spacing: tuple[float, ...] | None = flag(
        None,
        readers.several(readers.number),
        "for .npy scans, the spacing along each array axis (default: as in training)",
        nargs="+",
        metavar="MM",
    )
    pixel_range: tuple[str, ...] = flag(
        (),
        readers.several(str),
        "for pictures of more than 8 bits: LOW HIGH, each_image, or model to insist on the "
        "model's own range, which is the default",
        nargs="+",
        metavar="VALUE",
    )


@dataclass(frozen=True, kw_only=True)
class PredictConfig(ScanConfig):
    run_dir: tuple[str, ...] = flag(
        (),
        readers.several(readers.path),
        "the --output_dir of a run of train, or a model file; for scans, several make an ensemble",
        required=True,
        nargs="+",
    )
    input: str = flag(
        "", readers.path, "a scan, a DICOM folder, an image, or a folder of these", required=True
    )
    output: str = flag(
        "", readers.path, "a folder for masks, or a .csv file for classes", required=True
    )
    weights: str = weights_flag()
    format: str = flag(
        "mask",
        readers.one_of("mask", "rtstruct", "seg.nrrd"),
        "for scans: mask (default), a DICOM rtstruct, or seg.nrrd for 3D Slicer",
    )
    overwrite: bool = flag(False, readers.switch, "replace earlier results in --output")
