"""Writing a mask for each of the user's scans."""

from pathlib import Path

import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.core.files import refuse_to_replace
from domainbed.core.progress import progress_bar
from domainbed.datasets.scans.files import find_scans, read_scan, write_scan
from domainbed.models.segmenter import Segmenter

# A mask is one file, also where its scan is a header and a data file.
_SINGLE_FILE = {".mhd": ".mha", ".nhdr": ".nrrd"}


def _mask_paths(source: Path, folder: Path, overwrite: bool) -> dict[Path, Path]:
    is_one_scan = source.is_file() or sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(source))
    scans = [source] if is_one_scan else list(find_scans(source).values())
    if not scans:
        raise UserError(f"there are no scans in {source}")
    paths = {}
    for scan in scans:
        if scan.is_dir():
            paths[scan] = folder / f"{scan.resolve().name}.nii.gz"
        else:
            paths[scan] = folder / (scan.stem + _SINGLE_FILE.get(scan.suffix, scan.suffix))
        refuse_to_replace(paths[scan], [scan], overwrite)
    return paths


def write_masks(
    model: Segmenter, source: Path, folder: Path, npy_spacing: list[float] | None, overwrite: bool
) -> None:
    """One unreadable scan does not keep the others from their masks."""
    paths, faults = _mask_paths(source, folder, overwrite), []
    npy_spacing = npy_spacing or model.algorithm.hparams["npy_spacing"]
    for scan, path in progress_bar("Segmenting", paths.items()):
        try:
            image = read_scan(scan, npy_spacing)
        except UserError as error:
            faults.append(str(error))
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        write_scan(model(image), path)
    if faults:
        raise UserError(
            f"wrote {len(paths) - len(faults)} of {len(paths)} masks; {'; '.join(faults)}"
        )
    ids = ", ".join(f"{label} = {name}" for name, label in model.organs.items())
    print(f"Wrote {len(paths)} mask(s) to {path.parent} ({ids})")
