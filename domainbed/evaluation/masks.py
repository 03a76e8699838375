"""Writing a mask, a structure set or a Slicer segmentation for each of the user's scans."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from domainbed.config import PredictConfig
from domainbed.core.errors import UserError
from domainbed.core.files import refuse_to_replace
from domainbed.core.progress import progress_bar
from domainbed.core.text import first_few
from domainbed.datasets.scans import files
from domainbed.datasets.scans.exports import Export, is_one_export
from domainbed.datasets.scans.finding import by_case
from domainbed.datasets.scans.rtstruct_writer import (
    require_roi_names,
    save_structure_set,
    structure_set,
)
from domainbed.datasets.scans.sites import is_nnunet
from domainbed.datasets.scans.slicer import as_segmentation
from domainbed.evaluation import review
from domainbed.evaluation.ensemble import Ensemble
from domainbed.models.segmenter import mask_of_ids

_FORMAT_SUFFIXES = {"rtstruct": ".dcm", "seg.nrrd": files.SLICER_SUFFIX}
# A mask is one lossless file, also where its scan is not.
_MASK_SUFFIXES = {".mhd": ".mha", ".nhdr": ".nrrd", ".jpg": ".png", ".jpeg": ".png", ".bmp": ".png"}


def write_masks(model: Ensemble, config: PredictConfig) -> None:
    """One unreadable scan does not keep the others from their masks."""
    source, folder = Path(config.input).expanduser(), Path(config.output).expanduser()
    file_format, overwrite = config.format, config.overwrite
    npy_spacing = config.npy_spacing or model.hparams["npy_spacing"]
    cases = _find_inputs(source, model.num_channels)
    outputs = {name: folder / (name + _suffix(own[0], file_format)) for name, own in cases.items()}
    for name, path in outputs.items():
        refuse_to_replace(path, cases[name], overwrite)
    review.require_own_table(folder, overwrite)
    if file_format == "rtstruct":
        require_roi_names(list(model.organs))

    rows, faults = [], []
    try:
        for name, paths in progress_bar("Segmenting", cases.items()):
            try:
                image = files.read_channels(paths, npy_spacing)
                result = model.segment_case(image, paths[0])
                content = _content(result.classes, model.organs, image, paths[0], file_format)
            except UserError as error:
                faults.append(str(error))
                continue
            folder.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Dataset):
                save_structure_set(content, outputs[name])
            else:
                files.write_scan(content, outputs[name], placed_like=paths[0])
            rows += review.review_rows(name, image, result, model)
    finally:
        if rows:
            review.write_table(folder, rows)
    if faults:
        raise UserError(
            f"wrote {len(cases) - len(faults)} of {len(cases)} masks; {first_few(faults)}"
        )
    ids = ", ".join(f"{label} = {name}" for name, label in model.organs.items())
    print(f"Wrote {len(cases)} mask(s) and {review.TABLE} to {folder} ({ids})")
    ranked = review.in_review_order(rows)
    if flagged := list(dict.fromkeys(row["case"] for row in ranked if row["flags"])):
        print(f"Look first at the {len(flagged)} flagged case(s): {first_few(flagged)}")


def _find_inputs(source: Path, num_channels: int) -> dict[str, list[Path]]:
    """The files of each case's channels."""
    if source.is_file():
        return {files.case_name(source) or source.stem: [source]}
    if is_nnunet(source):
        raise UserError(f"{source} is a whole dataset; give --input its imagesTs or imagesTr")
    with files.reading(source):
        if is_one_export(source):
            return {source.resolve().name: [source]}
    if not (scans := files.find_scans(source)):
        raise UserError(f"there are no scans in {source}")
    return by_case(scans, has_channels=num_channels > 1 or is_nnunet(source.resolve().parent))


def _suffix(scan: Path, file_format: str) -> str:
    if file_format == "rtstruct" and not files.is_dicom(scan):
        raise UserError(f"a structure set refers to a DICOM series, and {scan} is none")
    if file_format in _FORMAT_SUFFIXES:
        return _FORMAT_SUFFIXES[file_format]
    if files.is_dicom(scan):
        return ".nii.gz"
    suffix = scan.name.removeprefix(files.case_name(scan) or scan.stem)
    return _MASK_SUFFIXES.get(suffix.lower(), suffix)


def _content(
    classes: np.ndarray, organs: dict[str, int], image: sitk.Image, scan: Path, file_format: str
) -> sitk.Image | Dataset:
    if file_format == "rtstruct":
        with files.reading(scan):
            return structure_set(classes, list(organs), image, Export(scan).series)
    mask = mask_of_ids(classes, organs, image)
    return as_segmentation(mask, organs) if file_format == "seg.nrrd" else mask
