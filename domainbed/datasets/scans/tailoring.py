"""The parts of the recipe that follow from the source scans, unless the user has set them."""

from collections.abc import Iterator, Sequence

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.names import require_name
from domainbed.core.progress import progress_bar
from domainbed.datasets.scans.cases import Case, PreparedCase
from domainbed.datasets.scans.intensities import has_range_of_ct
from domainbed.datasets.scans.islands import main_piece
from domainbed.datasets.scans.organ_names import side
from domainbed.datasets.scans.recipe import ZSCORE_WITH_PADDING
from domainbed.hyperparameters import Hparams

_ONE_PIECE = 0.98  # of an organ's voxels: drawn masks have specks too
_ON_ONE_SIDE = 0.75  # of an organ's voxels, in the mean over cases


def tailor(domains: Sequence[Sequence[Case]], hparams: Hparams) -> Hparams:
    """`hparams` must have its organs and spacing planned."""
    tailored: Hparams = {"normalisation": _normalisation(domains, hparams)}
    sources = progress_bar("Preparing scans", [case for cases in domains for case in cases])
    cases = [case.prepared(hparams | tailored) for case in sources]
    organs = {name: index for index, name in enumerate(hparams["organs"], start=1)}

    one_piece = hparams["one_piece_organs"]
    if one_piece is None:
        one_piece = [name for name, index in organs.items() if _is_one_piece(cases, index)]
    tailored["one_piece_organs"] = [require_name(name, organs, "organ") for name in one_piece]

    has_sides = hparams["organs_have_sides"]
    if has_sides is None:
        has_sides = any(
            side(name) or _lies_on_one_side(cases, index) for name, index in organs.items()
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
    levels = np.median([case.survey["levels"] for cases in domains for case in cases], axis=0)
    is_ct = [has_range_of_ct(channel[0], channel[-1]) for channel in levels]
    # A picture has no coil, and no millimetres in which to measure its shading.
    ranks = "rank" if 1 in domains[0][0].survey["size"] else "local_rank"
    chosen = [
        ("ct" if calibrated else ranks) if method == "auto" else method
        for method, calibrated in zip(methods, is_ct, strict=True)
    ]
    return chosen if len(set(chosen)) > 1 else chosen[0]


def _masks(cases: Sequence[PreparedCase], organ: int) -> Iterator[np.ndarray]:
    for case in cases:
        if (mask := case.array("classes") == organ).any():
            yield mask


def _is_one_piece(cases: Sequence[PreparedCase], organ: int) -> bool:
    shares = [main_piece(mask).sum() / mask.sum() for mask in _masks(cases, organ)]
    return min(shares, default=0) >= _ONE_PIECE


def _lies_on_one_side(cases: Sequence[PreparedCase], organ: int) -> bool:
    shares = [mask[..., : mask.shape[-1] // 2].sum() / mask.sum() for mask in _masks(cases, organ)]
    return not shares or not 1 - _ON_ONE_SIDE < np.mean(shares) < _ON_ONE_SIDE
