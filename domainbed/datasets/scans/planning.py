"""Settings derived from the source domains' scans: organs, spacing and patch size."""

import math
from collections.abc import Sequence

import numpy as np

from domainbed.core.errors import UserError
from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.geometry import model_size
from domainbed.datasets.scans.organs import choose_organs, describe_structures
from domainbed.datasets.scans.volumes import MAX_PATCH_VOXELS
from domainbed.hyperparameters import Hparams
from domainbed.networks.unet import fitting_patch

# A patch that sees less than an eighth of the scan cannot tell where in the body it is.
_PATCHES_PER_SCAN = 8
_MAX_ORGANS = 255


def plan(sources: Sequence[Case], hparams: Hparams) -> Hparams:
    """The values that the user left open. `hparams` must have its organs planned."""
    spacings, sizes = (np.array([c.survey[key] for c in sources]) for key in ("spacing", "size"))
    extent, flat = np.median(spacings * sizes, axis=0), (sizes == 1).all(axis=0)
    spacing = np.median(spacings, axis=0)
    if hparams["spacing"]:
        spacing[: len(hparams["spacing"])] = hparams["spacing"]
    else:
        while np.prod(extent / spacing) > _PATCHES_PER_SCAN * hparams["patch_voxels"]:
            spacing = np.where(flat, spacing, np.maximum(spacing, 1.05 * spacing[~flat].min()))
    planned = {
        "spacing": [float(f"{mm:.4g}") for mm in spacing],
        "organs": hparams["organs"],
        "organ_aliases": hparams["organ_aliases"],
    }
    for case in sources:
        _model_size(case, planned["spacing"])

    if hparams["patch_size"]:
        patch = [*hparams["patch_size"], 1][:3]
        if math.prod(patch) > MAX_PATCH_VOXELS:
            raise UserError(f"the patch {patch} has more than {MAX_PATCH_VOXELS:,} voxels")
        if (fitting := fitting_patch(patch, hparams | planned)) != patch:
            raise UserError(f"the U-Net cannot halve the patch {patch} evenly; try {fitting}")
    else:
        sides = np.where(flat, 1, np.maximum(np.round(extent / spacing), 1))
        if hparams["spatial_dims"] == 2:
            sides[2] = 1
        while sides.prod() > hparams["patch_voxels"]:
            sides[np.argmax(np.where(sides > 1, sides * spacing, 0))] -= 1
        patch = fitting_patch(sides.astype(int).tolist(), hparams | planned)
    if math.prod(patch) == 1 or (hparams["spatial_dims"] == 2 and patch[2] > 1):
        raise UserError(f"the patch {patch} does not suit {hparams['spatial_dims']} spatial_dims")
    return planned | {"patch_size": patch}


def plan_organs(sources: Sequence[Case], hparams: Hparams) -> Hparams:
    """`organs` as a map from names to ids, and `organ_aliases`."""
    contents = [case.contents for case in sources]
    organs, aliases = choose_organs(contents, hparams["organs"], hparams["organ_aliases"] or {})
    found = describe_structures(contents)
    if not organs:
        raise UserError(f"the masks hold no organ, only {found}; name what to segment in `organs`")
    if len(organs) > _MAX_ORGANS:
        raise UserError(f"the masks hold {len(organs)} organs, and the limit is {_MAX_ORGANS}")
    return {"organs": organs, "organ_aliases": aliases or None}


def require_examples(sources: Sequence[Case], hparams: Hparams) -> None:
    organs = hparams["organs"]
    present = np.any([case.known(hparams | {"missing_organs": "unknown"}) for case in sources], 0)
    for (name, label), is_present in zip(organs.items(), present, strict=True):
        if not is_present:
            found = describe_structures(case.contents for case in sources)
            raise UserError(f"no source mask holds {name} (id {label}); they hold {found}")


def _check_ids(case: Case, hparams: Hparams) -> None:
    """An id that is no organ's is more often a mistake than a name that is no organ's."""
    organs = hparams["organs"]
    matches = case.matches(organs, hparams["organ_aliases"])
    for index, structure in enumerate(case.contents.structures):
        if not (index in matches or structure.name or hparams["ignore_other_labels"]):
            raise UserError(
                f"the mask {case.mask_path} holds {structure.label}, which is none of {organs}; "
                'list it in organs, or set "ignore_other_labels": true'
            )


def check_domain(cases: Sequence[Case], hparams: Hparams) -> None:
    """Refuse what would otherwise fail after training, or leave the domain without a score."""
    for case in cases:
        _check_ids(case, hparams)
        if hparams.get("spacing"):
            _model_size(case, hparams["spacing"])
    labelled = [case for case in cases if case.mask_path]
    if labelled and not any(case.known(hparams).any() for case in labelled):
        raise UserError(
            f"no case of {cases[0].site.name} has any of {', '.join(hparams['organs'])}; they hold "
            f"{describe_structures(case.contents for case in labelled)}. Give aliases in `organs`, "
            'as in {"bladder": ["Blase"]}'
        )


def _model_size(case: Case, spacing: Sequence[float]) -> np.ndarray:
    return model_size(case.survey["size"], case.survey["spacing"], spacing, str(case.image_path))
