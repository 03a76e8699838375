"""The parts of the recipe that follow from the source scans, unless the user has set them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import SimpleITK as sitk

from domainbed.core.errors import UserError
from domainbed.core.names import require_name
from domainbed.datasets.scans.cases import Case, PreparedCase
from domainbed.datasets.scans.geometry import channels
from domainbed.datasets.scans.intensities import is_calibrated_ct
from domainbed.datasets.scans.islands import largest_piece
from domainbed.datasets.scans.padding import fill_padding
from domainbed.datasets.scans.recipe import ZSCORE_WITH_PADDING
from domainbed.hyperparameters import Hparams

_SCANS_READ_PER_DOMAIN = 3
_ONE_PIECE = 0.98  # of an organ's voxels: drawn masks have specks too
_ON_ONE_SIDE = 0.75  # of an organ's voxels, in the mean over cases
_SIDES = {"left", "right", "l", "r", "lt", "rt"}


def tailor(domains: Sequence[Sequence[Case]], hparams: Hparams) -> Hparams:
    """`hparams` must have its organs and spacing planned."""
    tailored: Hparams = {"normalisation": _normalisation(domains, hparams)}
    cases = [case.prepared(hparams | tailored) for cases in domains for case in cases]
    organs = {name: index for index, name in enumerate(hparams["organs"], start=1)}

    one_piece = hparams["one_piece_organs"]
    if one_piece is None:
        one_piece = [name for name, index in organs.items() if _is_one_piece(cases, index)]
    tailored["one_piece_organs"] = [require_name(name, organs, "organ") for name in one_piece]

    has_sides = hparams["organs_have_sides"]
    if has_sides is None:
        has_sides = any(
            _names_a_side(name) or _lies_on_one_side(cases, index) for name, index in organs.items()
        )
    return tailored | {"organs_have_sides": has_sides}


def _normalisation(domains: Sequence[Sequence[Case]], hparams: Hparams) -> str | list[str]:
    given, count = hparams["normalisation"], domains[0][0].survey["channels"]
    if hparams["intensity_window"]:
        if given not in ("auto", ZSCORE_WITH_PADDING):
            raise UserError("give either intensity_window or normalisation, not both")
        return given
    methods = [given] * count if isinstance(given, str) else given
    if len(methods) != count:
        raise UserError(f"normalisation names {len(methods)} channel(s); the scans have {count}")
    if "auto" not in methods:
        return given
    scans = (case.read_image() for cases in domains for case in cases[:_SCANS_READ_PER_DOMAIN])
    is_ct = np.all([_calibrated_channels(scan) for scan in scans], axis=0)
    # A picture has no coil, and no millimetres in which to measure its shading.
    ranks = "rank" if 1 in domains[0][0].survey["size"] else "local_rank"
    chosen = [
        ("ct" if calibrated else ranks) if method == "auto" else method
        for method, calibrated in zip(methods, is_ct, strict=True)
    ]
    return chosen if len(set(chosen)) > 1 else chosen[0]


def _calibrated_channels(scan: sitk.Image) -> list[bool]:
    return [is_calibrated_ct(sitk.GetArrayFromImage(fill_padding(c))) for c in channels(scan)]


def _masks(cases: Sequence[PreparedCase], organ: int) -> Iterator[np.ndarray]:
    for case in cases:
        if (mask := case.array("classes") == organ).any():
            yield mask


def _is_one_piece(cases: Sequence[PreparedCase], organ: int) -> bool:
    shares = [largest_piece(mask).sum() / mask.sum() for mask in _masks(cases, organ)]
    return min(shares, default=0) >= _ONE_PIECE


def _names_a_side(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)  # also of KidneyL and LFemur
    return any(word.lower() in _SIDES for word in words)


def _lies_on_one_side(cases: Sequence[PreparedCase], organ: int) -> bool:
    shares = [mask[..., : mask.shape[-1] // 2].sum() / mask.sum() for mask in _masks(cases, organ)]
    return not shares or not 1 - _ON_ONE_SIDE < np.mean(shares) < _ON_ONE_SIDE
