"""Settings derived from the source domains' scans: organs, spacing and patch size."""

import math
from collections.abc import Sequence

import numpy as np

from domainbed.core.errors import UserError
from domainbed.datasets.scans.cases import Case
from domainbed.hyperparameters import Hparams
from domainbed.networks.unet import fitting_patch

PATCH_VOXELS = 128 * 128 * 64
# A patch that sees less than an eighth of the scan cannot tell where in the body it is.
_PATCHES_PER_SCAN = 8
_MAX_ORGANS = 255


def plan(sources: Sequence[Case], hparams: Hparams) -> Hparams:
    """The values that the user left open, and the given ones in full form."""
    spacings, sizes = (np.array([c.survey[key] for c in sources]) for key in ("spacing", "size"))
    extent, flat = np.median(spacings * sizes, axis=0), (sizes == 1).all(axis=0)
    spacing = np.median(spacings, axis=0)
    if hparams["spacing"]:
        spacing[: len(hparams["spacing"])] = hparams["spacing"]
    else:
        while np.prod(extent / spacing) > _PATCHES_PER_SCAN * PATCH_VOXELS:
            spacing = np.where(flat, spacing, np.maximum(spacing, 1.05 * spacing[~flat].min()))
    planned = {
        "spacing": [float(f"{mm:.4g}") for mm in spacing],
        "organs": _organs(sources, hparams),
    }

    if hparams["patch_size"]:
        patch = [*hparams["patch_size"], 1][:3]
        if (fitting := fitting_patch(patch, hparams | planned)) != patch:
            raise UserError(f"the U-Net cannot halve the patch {patch} evenly; try {fitting}")
    else:
        sides = np.where(flat, 1, np.maximum(np.round(extent / spacing), 1))
        if hparams["spatial_dims"] == 2:
            sides[2] = 1
        while sides.prod() > PATCH_VOXELS:
            sides[np.argmax(np.where(sides > 1, sides * spacing, 0))] -= 1
        patch = fitting_patch(sides.astype(int).tolist(), hparams | planned)
    if math.prod(patch) == 1 or (hparams["spatial_dims"] == 2 and patch[2] > 1):
        raise UserError(f"the patch {patch} does not suit {hparams['spatial_dims']} spatial_dims")
    return planned | {"patch_size": patch}


def _organs(sources: Sequence[Case], hparams: Hparams) -> dict[str, int]:
    organs = hparams["organs"]
    if isinstance(organs, list):
        organs = {name: label for label, name in enumerate(organs, start=1)}
    found = sorted({label for case in sources for label in case.ids_in_use(organs).values()})
    organs = organs or {f"organ {label}": label for label in found}
    if not 1 <= len(organs) <= _MAX_ORGANS:
        raise UserError(
            f"the source masks hold {len(organs)} organs; 1 to {_MAX_ORGANS} are needed"
        )
    for name, label in organs.items():
        if label not in found:
            raise UserError(f"no source mask holds {name} (id {label}); their ids are {found}")
    return organs


def check_ids(case: Case, hparams: Hparams) -> None:
    organs = hparams["organs"]
    for value, label in case.ids_in_use(organs).items():
        if label not in organs.values() and not hparams["ignore_other_labels"]:
            raise UserError(
                f"the mask {case.mask_path} holds {value}, which is none of {organs}; "
                'list it in organs, or set "ignore_other_labels": true'
            )
