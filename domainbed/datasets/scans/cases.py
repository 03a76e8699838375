"""One patient's scan and mask: checked once, preprocessed once, and then read from a cache."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.core.files import (
    cache_folder,
    listing_digest,
    replacing,
    short_digest,
    taking_turns,
    write_json,
)
from domainbed.datasets.scans.files import files_of, find_scans, read_scan
from domainbed.datasets.scans.geometry import as_3d, in_standard_order, on_same_grid, resample
from domainbed.datasets.scans.intensities import preprocess
from domainbed.datasets.scans.recipe import PREPROCESSING
from domainbed.hyperparameters import Hparams

CACHE_FORMAT = 2
_LARGEST_ID = 65535
_LANDMARKS_PER_ORGAN = 256


@dataclass(frozen=True)
class PreparedCase:
    """Arrays are mapped when asked for, so that neither memory nor open files grow with cases."""

    stem: Path
    known: np.ndarray  # bool for each organ: false where nobody contoured it in this case

    def array(self, name: str) -> np.ndarray:
        """`image`; for a labelled case also `classes`, and `landmarks`: voxels inside organs."""
        return np.load(f"{self.stem}.{name}.npy", mmap_mode="r")


@dataclass
class Case:
    name: str
    image_path: Path
    mask_path: Path | None
    npy_spacing: list[float] | None

    def read_image(self) -> sitk.Image:
        return read_scan(self.image_path, self.npy_spacing)

    def read_ids(self, image: sitk.Image) -> np.ndarray:
        """The mask's label ids as [z, y, x], in the image's own axis order."""
        assert self.mask_path is not None
        try:
            mask = on_same_grid(read_scan(self.mask_path, self.npy_spacing), image)
        except ValueError as error:
            raise UserError(f"the mask {self.mask_path} does not fit: {error}") from None
        values = sitk.GetArrayViewFromImage(mask)
        ids = values.round().clip(0, _LARGEST_ID) if values.dtype.kind != "u" else values
        if (odd := values[np.abs(values - ids) > 1e-3]).size or ids.max() > _LARGEST_ID:
            value = odd[0] if odd.size else ids.max()
            raise UserError(f"the mask {self.mask_path} holds {value:g}, which is no label id")
        return ids.astype(np.uint16)

    def ids_in_use(self, organs: dict[str, int] | None) -> dict[int, int]:
        """From each value in the mask to its id. A mask of only 0 and 255 means 0 and 1."""
        values = self.survey["values"]
        if values == [255] and (organs is None or list(organs.values()) == [1]):
            return {255: 1}
        return {value: value for value in values}

    def read_classes(self, image: sitk.Image, organs: dict[str, int]) -> np.ndarray:
        """0 for background and any other label, then 1, 2, ... in the order of `organs`."""
        index_by_id = {label: index for index, label in enumerate(organs.values(), start=1)}
        table = np.zeros(_LARGEST_ID + 1, np.uint8)
        for value, label in self.ids_in_use(organs).items():
            table[value] = index_by_id.get(label, 0)
        return table[self.read_ids(image)]

    @cached_property
    def _cache(self) -> Path:
        """The start of this case's file names in the cache. It changes with any of its files."""
        scans = [path for path in (self.image_path, self.mask_path) if path]
        place = short_digest(b"\0".join(os.fsencode(scan.resolve()) for scan in scans))
        folder, files = cache_folder() / "volumes" / place, chain(*map(files_of, scans))
        return (
            folder
            / f"v{CACHE_FORMAT}-{listing_digest(list(map(str, files)), self.image_path.parents[1])}"
        )

    def _stem(self, *settings: object) -> Path:
        digest = short_digest(repr((self.npy_spacing, *settings)).encode())
        return self._cache.with_name(f"{self._cache.name}-{digest}")

    @cached_property
    def survey(self) -> dict[str, Any]:
        """Size and spacing in standard order, the mask's values, and a hash of the content."""
        path = self._stem().with_suffix(".json")
        with taking_turns(path.parent, f"reading {self.image_path}"):
            try:
                return json.loads(path.read_bytes())
            except (FileNotFoundError, ValueError):
                for file in path.parent.glob("v*-*"):
                    if not file.name.startswith(self._cache.name):
                        file.unlink()
                write_json(path, survey := self._read_survey())
                return survey

    def _read_survey(self) -> dict[str, Any]:
        image = self.read_image()
        standard = in_standard_order(image)
        digest = hashlib.sha256(sitk.GetArrayViewFromImage(standard).data)
        digest.update(repr(standard.GetSpacing()).encode())
        values = []
        if self.mask_path:
            digest.update((ids := self.read_ids(image)).data)
            values = np.unique(ids[ids > 0]).tolist()
        return {
            "size": list(standard.GetSize()),
            "spacing": list(standard.GetSpacing()),
            "channels": image.GetNumberOfComponentsPerPixel(),
            "values": values,
            "digest": digest.hexdigest()[:16],
        }

    def prepared(self, hparams: Hparams) -> PreparedCase:
        settings = (hparams[name] for name in ("spacing", "organs", *PREPROCESSING))
        known = np.full(len(hparams["organs"]), self.mask_path is not None)
        case = PreparedCase(self._stem(*settings), known)
        with taking_turns(case.stem.parent, f"preprocessing {self.image_path}"):
            try:
                for name in ("image", "classes", "landmarks") if self.mask_path else ("image",):
                    case.array(name)
            except (FileNotFoundError, EOFError, ValueError):
                for name, array in self._preprocess(hparams).items():
                    with replacing(Path(f"{case.stem}.{name}.npy")) as scratch:
                        np.save(scratch, array)
        return case

    def _preprocess(self, hparams: Hparams) -> dict[str, np.ndarray]:
        image = self.read_image()
        voxels, grid = preprocess(image, hparams)
        if self.mask_path is None:
            return {"image": voxels}
        mask = sitk.GetImageFromArray(self.read_classes(image, hparams["organs"]))
        mask.CopyInformation(as_3d(image))
        classes = sitk.GetArrayFromImage(resample(mask, grid, sitk.sitkLabelLinear))
        random = np.random.default_rng(0)
        landmarks = [  # as many for a small organ as for a large one
            random.choice(np.argwhere(classes == index), _LANDMARKS_PER_ORGAN)
            for index in np.unique(classes[classes > 0])
        ]
        return {"image": voxels, "classes": classes, "landmarks": np.reshape(landmarks, (-1, 3))}


def find_cases(domain: Path, npy_spacing: list[float] | None) -> list[Case]:
    images, masks = (
        find_scans(folder) if folder.is_dir() else {}
        for folder in (domain / "images", domain / "labels")
    )
    if not images:
        raise UserError(f"there are no scans in {domain / 'images'}")
    for name, mask in masks.items():
        if name not in images:
            raise UserError(f"the mask {mask} has no image of the same name in {domain / 'images'}")
    return [Case(name, path, masks.get(name), npy_spacing) for name, path in images.items()]
