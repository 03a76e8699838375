"""Scoring a model, or another tool's masks, against the labels of one site."""

import os
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.core.progress import progress_bar
from domainbed.core.text import first_few
from domainbed.datasets.scans.cases import Case
from domainbed.datasets.scans.files import find_scans, reading
from domainbed.datasets.scans.finding import find_cases
from domainbed.datasets.scans.geometry import as_3d
from domainbed.datasets.scans.labels import LabelReader
from domainbed.datasets.scans.organ_names import split_organs
from domainbed.datasets.scans.organs import describe_structures, match_organs
from domainbed.datasets.scans.planning import check_domain, plan_organs
from domainbed.datasets.scans.sites import Site, find_sites, is_nnunet, site_in
from domainbed.datasets.scans.splits import assign_groups
from domainbed.datasets.scans.structures import Contents
from domainbed.datasets.walking import subfolders
from domainbed.evaluation.ensemble import Ensemble
from domainbed.evaluation.scan_metrics import Row
from domainbed.evaluation.scan_scores import score_case
from domainbed.hyperparameters import Hparams

_BINARY = (1, 255)


def labelled_cases(
    folder: Path, npy_spacing: list[float] | None, group_by: str | None = None
) -> list[Case]:
    cases = [case for own in find_cases(_sites_in(folder), npy_spacing) for case in own]
    labelled = [case for case in progress_bar("Checking scans", cases) if case.mask_path]
    if not labelled:
        raise UserError(f"no case of {folder} has a mask or a structure set to score against")
    assign_groups(labelled, group_by)
    return labelled


def _sites_in(folder: Path) -> list[Site]:
    """An nnU-Net folder gives its test cases if they have labels, and else its training cases."""
    if is_nnunet(folder) and any(folder.glob("labelsTs/*")):
        return find_sites(folder)[:1]
    if is_nnunet(folder) or (folder / "images").is_dir():
        return [site_in(Path(os.path.abspath(folder)))]
    if not (any(folder.glob("*/images")) or any(folder.glob("*/imagesT[rs]"))):
        raise UserError(f"{folder} is no site: it has no folder images")
    return list(map(site_in, subfolders(folder)))


def score_model(model: Ensemble, cases: list[Case], given: Hparams) -> list[Row]:
    """`given` may have `organs`, for a site whose ids or names are not those of training."""
    hparams = model.hparams | given | {"organs": model.organs}
    if given.get("organs"):
        ids, aliases = split_organs(given["organs"])
        if set(ids) != set(model.organs):
            raise UserError(f"--organs must name the model's organs: {', '.join(model.organs)}")
        hparams["organs"] = {name: ids[name] for name in model.organs}
        hparams["organ_aliases"] = (hparams["organ_aliases"] or {}) | aliases
        hparams["ignore_other_labels"] = True
    check_domain(cases, hparams)
    rows = []
    for case in progress_bar("Scoring", cases):
        image = case.read_image()
        result = model.segment_case(image, case.image_path)
        scored = score_case(case, image, result.classes, hparams)
        rows += [
            row | {"confidence": round(confidence, 4)}
            for row, confidence in zip(scored, result.confidence, strict=True)
        ]
    return rows


def score_masks(folder: Path, cases: list[Case], given: Hparams) -> list[Row]:
    masks = find_scans(folder) if folder.is_dir() else {}
    if len({case.name for case in cases}) < len(cases):
        raise UserError("several sites have a case of the same name; give --input one site")
    if missing := [case.name for case in cases if case.name not in masks]:
        raise UserError(f"{folder} has no mask for {len(missing)} case(s): {first_few(missing)}")
    has_organs = bool(given["organs"])
    hparams: Hparams = given | plan_organs(cases, given) | {"ignore_other_labels": has_organs}
    check_domain(cases, hparams)
    rows, predictions = [], []
    for case in progress_bar("Scoring", cases):
        image, path = case.read_image(), masks[case.name]
        labels = LabelReader(image, case.image_path, case.npy_spacing).read(path, {})
        predictions.append(contents := Contents(labels.structures, labels.by_name))
        with reading(path):
            matches = _match_predicted(contents, hparams)
        if not has_organs:
            _require_plain_meaning(contents, matches, case, hparams, path)
        predicted = labels.classes(matches, as_3d(image).GetSize()[::-1])
        rows += score_case(case, image, predicted, hparams)
    is_blank = not any(row["status"] in ("found", "invented") for row in rows)
    if is_blank and any(contents.drawn for contents in predictions):
        raise UserError(
            f"the masks hold none of {', '.join(hparams['organs'])}, but "
            f"{describe_structures(predictions)}; say which is which with --organs"
        )
    return rows


def _match_predicted(contents: Contents, hparams: Hparams) -> list[int | None]:
    structures = contents.structures
    is_binary = len(structures) == 1 and not structures[0].name and structures[0].label in _BINARY
    if is_binary and len(hparams["organs"]) == 1:
        return [0]
    return match_organs(contents, hparams["organs"], hparams["organ_aliases"] or {})


def _require_plain_meaning(
    predicted: Contents, matches: list[int | None], case: Case, hparams: Hparams, path: Path
) -> None:
    """Without --organs, a mask's ids must be those of the site's own masks."""
    by_id = {index for index, one in enumerate(predicted.structures) if not one.name}
    own = case.matches(hparams["organs"], hparams["organ_aliases"])
    has_same_ids = all(
        index is None or case.contents.structures[index].label == label
        for index, label in zip(own, hparams["organs"].values(), strict=True)
    )
    if by_id and not (by_id <= set(matches) and (has_same_ids or len(matches) == 1)):
        raise UserError(
            f"{path} holds the ids {describe_structures([predicted])}, and the site has "
            f"{', '.join(hparams['organs'])}; name the ids' structures, in order, with --organs"
        )
