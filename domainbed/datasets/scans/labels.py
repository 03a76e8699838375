"""Reading a case's labels from whichever kind of file holds them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from domainbed.datasets.scans import pictures, slicer
from domainbed.datasets.scans.dicom import dicom_files
from domainbed.datasets.scans.exports import Export
from domainbed.datasets.scans.files import SLICER_SUFFIX, find_scans, is_dicom, read_scan, reading
from domainbed.datasets.scans.geometry import as_3d, on_same_grid
from domainbed.datasets.scans.nifti import have_one_sform
from domainbed.datasets.scans.rtstruct import read_structure_set
from domainbed.datasets.scans.structures import Labels, Structure, whole_ids

_MOST_IDS_IN_A_PICTURE = 100


@dataclass(frozen=True)
class LabelReader:
    """Puts labels on the grid of one scan."""

    image: sitk.Image
    image_path: Path
    npy_spacing: list[float] | None

    def exported(self) -> Labels | None:
        """From the structure set in the scan's own folder, if it has one."""
        with reading(self.image_path):
            file = Export(self.image_path).structure_set()
            return read_structure_set(file, self.image) if file else None

    def read(self, path: Path, names: Mapping[int, str]) -> Labels:
        """`names` are those that the dataset gives to a mask's ids."""
        with reading(path):
            if is_dicom(path):
                if labels := self._structure_set(path) or self._file_for_each_organ(path):
                    return labels
            elif pictures.is_picture(path):
                return Labels.from_ids(self._picture_ids(path), names)
            mask = read_scan(path, self.npy_spacing)
            if slicer.has_segments(mask) or path.name.lower().endswith(SLICER_SUFFIX):
                return slicer.read_segmentation(mask, self.image)
            return Labels.from_ids(self._ids(mask, path), names)

    def _structure_set(self, path: Path) -> Labels | None:
        files = [file for file in dicom_files(path) if file.references is not None]
        if not files:
            return None
        if len(files) > 1:
            raise ValueError(f"it holds {len(files)} structure sets; keep one")
        # A scan that was converted from DICOM has no UIDs left, but still has its place.
        if is_dicom(self.image_path) and not files[0].is_drawn_on(Export(self.image_path).series):
            raise ValueError(f"it was drawn on another image series than {self.image_path}")
        return read_structure_set(files[0], self.image)

    def _file_for_each_organ(self, folder: Path) -> Labels | None:
        if not folder.is_dir() or any(dicom_files(folder)):
            return None
        paths = list((found := find_scans(folder)).values())
        if not paths:
            return None

        def mask_of(index: int) -> np.ndarray:
            path = paths[index]
            with reading(path):
                if pictures.is_picture(path):
                    return self._picture_ids(path) > 0
                return self._ids(read_scan(path, self.npy_spacing), path) > 0

        structures = [Structure(name, None, int(mask_of(k).sum())) for k, name in enumerate(found)]
        return Labels(structures, mask_of, by_name=True)

    def _ids(self, mask: sitk.Image, path: Path) -> np.ndarray:
        if mask.GetNumberOfComponentsPerPixel() > 1:
            raise ValueError("it has several channels, and a mask has one id for each voxel")
        if mask.GetSize() == self.image.GetSize() and have_one_sform(path, self.image_path):
            return whole_ids(as_3d(mask))
        return whole_ids(on_same_grid(mask, self.image))

    def _picture_ids(self, path: Path) -> np.ndarray:
        mask, size = as_3d(pictures.read_picture_mask(path)), as_3d(self.image).GetSize()
        if mask.GetSize() != size:
            raise ValueError(f"it has {mask.GetSize()} voxels, and its image {size}")
        ids = whole_ids(mask)
        if (count := len(np.unique(ids))) > _MOST_IDS_IN_A_PICTURE:
            raise ValueError(f"it holds {count} grey levels; were its edges smoothed?")
        return ids
