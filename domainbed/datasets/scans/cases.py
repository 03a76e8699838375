"""One patient's scan and labels: checked once, preprocessed once, and then read from a cache."""

import json
import os
from collections.abc import Mapping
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
from domainbed.datasets.scans.files import files_of, is_dicom, read_channels
from domainbed.datasets.scans.geometry import as_3d, resample
from domainbed.datasets.scans.intensities import preprocess
from domainbed.datasets.scans.labels import LabelReader
from domainbed.datasets.scans.organs import match_organs
from domainbed.datasets.scans.patches import find_landmarks
from domainbed.datasets.scans.pictures import with_channels
from domainbed.datasets.scans.recipe import PREPROCESSING
from domainbed.datasets.scans.sites import Site
from domainbed.datasets.scans.structures import Contents, Labels, Structure
from domainbed.datasets.scans.survey import survey_case
from domainbed.hyperparameters import Hparams

CACHE_FORMAT = 4


@dataclass(frozen=True)
class PreparedCase:
    """Arrays are mapped when asked for, so that neither memory nor open files grow with cases."""

    stem: Path
    known: np.ndarray  # bool for each organ: false where nobody contoured it in this case

    def array(self, name: str) -> np.ndarray:
        """`image`; for a labelled case also `classes`, and `landmarks`: voxels inside organs."""
        return np.load(f"{self.stem}.{name}.npy", mmap_mode="r")


@dataclass(eq=False)
class Case:
    name: str
    site: Site
    channel_paths: list[Path]
    labels_path: Path | None  # in the site's folder of labels
    npy_spacing: list[float] | None
    in_colour: bool = False  # a picture of a dataset that has colour ones
    group: str = ""  # its patient, once `assign_groups` has seen the whole dataset

    @property
    def image_path(self) -> Path:
        return self.channel_paths[0]

    @property
    def mask_path(self) -> Path | None:
        """Where the labels are, if there are any. A planning system's are in the scan's folder."""
        if self.labels_path is None and is_dicom(self.image_path) and self.survey["contents"]:
            return self.image_path
        return self.labels_path

    def read_image(self) -> sitk.Image:
        image = read_channels(self.channel_paths, self.npy_spacing)
        return with_channels(image, 3) if self.in_colour else image

    def read_labels(self, image: sitk.Image) -> Labels | None:
        reader = LabelReader(image, self.image_path, self.npy_spacing)
        if self.labels_path:
            return reader.read(self.labels_path, self.site.label_names)
        return reader.exported() if is_dicom(self.image_path) else None

    def read_classes(
        self,
        image: sitk.Image,
        organs: dict[str, int],
        aliases: Mapping[str, list[str]] | None = None,
    ) -> np.ndarray:
        """[z, y, x]: 0 for background and other structures, then 1, 2, ... for the `organs`."""
        labels = self.read_labels(image)
        assert labels is not None
        return labels.classes(self.matches(organs, aliases), as_3d(image).GetSize()[::-1])

    @property
    def contents(self) -> Contents:
        structures, by_name = self.survey["contents"] or ([], True)
        return Contents([Structure(*fields) for fields in structures], by_name)

    def matches(
        self, organs: dict[str, int], aliases: Mapping[str, list[str]] | None
    ) -> list[int | None]:
        try:
            return match_organs(self.contents, organs, aliases or {})
        except ValueError as error:
            raise UserError(f"cannot use {self.mask_path}: {error}") from None

    def known(self, hparams: Hparams) -> np.ndarray:
        """For each organ, whether the labels say where it is, or that it is absent."""
        if self.mask_path is None:
            return np.zeros(len(hparams["organs"]), bool)
        matches = self.matches(hparams["organs"], hparams["organ_aliases"])
        return self.contents.known(matches, hparams["missing_organs"])

    @cached_property
    def _cache(self) -> Path:
        """The start of this case's file names in the cache. It changes with any of its files."""
        scans = [path for path in (*self.channel_paths, self.labels_path) if path]
        place = short_digest(b"\0".join(os.fsencode(scan.resolve()) for scan in scans))
        files = list(map(str, chain(*map(files_of, scans))))
        listing = listing_digest(files, self.site.images.parent)
        return cache_folder() / "volumes" / place / f"v{CACHE_FORMAT}-{listing}"

    def _stem(self, *settings: object) -> Path:
        reading = self.npy_spacing, self.site.label_names, self.in_colour
        digest = short_digest(repr((*reading, *settings)).encode())
        return self._cache.with_name(f"{self._cache.name}-{digest}")

    @cached_property
    def survey(self) -> dict[str, Any]:
        """What `survey_case` gives, without reading the files again."""
        path = self._stem().with_suffix(".json")
        with taking_turns(path.parent, f"reading {self.image_path}"):
            try:
                return json.loads(path.read_bytes())
            except (FileNotFoundError, ValueError):
                for file in path.parent.glob("v*-*"):
                    if not file.name.startswith(self._cache.name):
                        file.unlink()
                image = self.read_image()
                survey = survey_case(image, self.image_path, self.read_labels(image))
                write_json(path, survey)
                return survey

    def prepared(self, hparams: Hparams) -> PreparedCase:
        is_labelled = self.mask_path is not None
        settings = [hparams[name] for name in ("spacing", *PREPROCESSING)]
        matches = self.matches(hparams["organs"], hparams["organ_aliases"])
        case = PreparedCase(self._stem(matches, *settings), self.known(hparams))
        with taking_turns(case.stem.parent, f"preprocessing {self.image_path}"):
            try:
                for name in ("image", "classes", "landmarks") if is_labelled else ("image",):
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
        own_classes = self.read_classes(image, hparams["organs"], hparams["organ_aliases"])
        mask = sitk.GetImageFromArray(own_classes)
        mask.CopyInformation(as_3d(image))
        classes = sitk.GetArrayFromImage(resample(mask, grid, sitk.sitkLabelLinear))
        return {"image": voxels, "classes": classes, "landmarks": find_landmarks(classes)}
