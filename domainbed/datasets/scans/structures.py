"""The labels of one case, in a form that every file format is read into."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps

from domainbed.datasets.scans.organ_names import LARGEST_ID


class Structure(NamedTuple):
    """One contoured thing. It has a name, an id, or both."""

    name: str | None
    label: int | None
    voxels: int
    kind: str = ""  # as a planning system classes it, such as ORGAN or PTV
    fault: str = ""  # why it cannot be used


class Contents(NamedTuple):
    """What a case's labels hold, without the voxels."""

    structures: list[Structure]
    by_name: bool

    @property
    def drawn(self) -> list[Structure]:
        return [structure for structure in self.structures if structure.voxels or structure.fault]

    def known(self, matches: list[int | None], missing_organs: str) -> np.ndarray:
        """For each organ, whether it was either contoured or said to be absent."""
        if missing_organs == "unknown":
            return np.array([k is not None and self.structures[k].voxels > 0 for k in matches])
        if missing_organs == "auto" and self.by_name:
            return np.array([index is not None for index in matches])
        return np.ones(len(matches), bool)


@dataclass(frozen=True)
class Labels:
    structures: list[Structure]
    mask_of: Callable[[int], np.ndarray]  # the structure at that index, as bool [z, y, x]
    by_name: bool  # the file lists what was contoured, and says nothing about other organs
    ids: np.ndarray | None = None  # where the file is one array of ids

    @classmethod
    def from_ids(cls, ids: np.ndarray, names: Mapping[int, str], by_name: bool = False) -> "Labels":
        values, counts = np.unique(ids[ids > 0], return_counts=True)
        sizes = dict(zip(values.tolist(), counts.tolist(), strict=True))
        if not by_name:
            sizes = dict.fromkeys(names, 0) | sizes
        structures = [Structure(names.get(label), label, sizes[label]) for label in sorted(sizes)]
        return cls(structures, lambda index: ids == structures[index].label, by_name, ids)

    def classes(self, matches: list[int | None], shape: tuple[int, ...]) -> np.ndarray:
        """Class k is the structure at `matches[k - 1]`. Where two overlap, the later one wins."""
        found = {k: index for k, index in enumerate(matches, start=1) if index is not None}
        if self.ids is not None:
            table = np.zeros(LARGEST_ID + 1, np.uint8)
            for k, index in found.items():
                table[self.structures[index].label] = k
            return table[self.ids]
        classes = np.zeros(shape, np.uint8)
        for k, index in found.items():
            classes[self.mask_of(index)] = k
        return classes


def whole_ids(mask: sitk.Image) -> np.ndarray:
    values = sitk.GetArrayViewFromImage(mask)
    ids = values.round().clip(0, LARGEST_ID) if values.dtype.kind != "u" else values
    if (odd := values[np.abs(values - ids) > 1e-3]).size or ids.max() > LARGEST_ID:
        raise ValueError(f"it holds {odd[0] if odd.size else ids.max():g}, which is no label id")
    return ids.astype(np.uint16)


def organ_colour(index: int) -> tuple[float, float, float]:
    """Red, green and blue in [0, 1]: ten strong colours, and then their paler forms."""
    red, green, blue, _ = colormaps["tab20"](2 * index % 20 + index // 10 % 2)
    return float(red), float(green), float(blue)
