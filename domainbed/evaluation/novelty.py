"""Whether images are new to a model, by the hashes of what its run saw."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor

from domainbed.core.errors import UserError
from domainbed.core.text import first_few
from domainbed.datasets.base import image_id
from domainbed.datasets.splits import SplitDataset
from domainbed.evaluation.labelled_images import LabelledImages

Seen = Mapping[str, Tensor]

SEEN_SPLITS = ("train", "validation", "adaptation")


def seen_by(data: SplitDataset) -> dict[str, Tensor]:
    """Saved with a model: hashes of the pictures in each split, and of their groups' names."""
    seen = {}
    groups: set[str] = set()
    for name in SEEN_SPLITS:
        contents = []
        for env, items in data.by_name[name].items():
            contents += data.dataset[env].content_ids[items].tolist()
            if name != "adaptation":  # without labels, a group's other images stay new
                groups.update(data.members[env].group_keys[item] for item in items.tolist())
        seen[name] = _as_set(contents)
    return seen | {"groups": _as_set(map(group_id, groups - {""}))}


def _as_set(ids: Iterable[int]) -> Tensor:
    return torch.tensor(sorted(set(ids)), dtype=torch.int64)


def group_id(key: str) -> int:
    return image_id(key.encode(errors="surrogateescape"))


def check_images_are_new(data: LabelledImages, seen: Seen, copies: str) -> None:
    """Refuse those that the run saw, or drop or keep them with a note."""
    known = np.concatenate([seen[name].numpy() for name in SEEN_SPLITS])
    paths = []
    for env, items in data.items.items():
        members = data.members[env]
        is_seen = np.isin(np.array(members.contents)[items], known)
        paths += [members.paths[item] for item in items[is_seen].tolist()]
        if copies == "drop":
            data.items[env] = items[~is_seen]
    if not paths:
        return
    what = f"{len(paths)} image(s) that the model was trained or selected on"
    if copies == "refuse":
        raise UserError(
            f"there are {what}: {first_few(paths)}. Pass --copies drop to score only the others"
        )
    data.items = {env: items for env, items in data.items.items() if len(items)}
    if not data.items:
        raise UserError(f"nothing is new: there are only {what}")
    data.notes.append(
        f"{what} are left out." if copies == "drop" else f"NOT NEW: {what} are scored."
    )


def check_groups_are_new(data: LabelledImages, seen: Seen, paired: bool) -> None:
    known = set(seen["groups"].tolist())
    names: dict[str, str] = {}
    for env, items in data.items.items():
        members = data.members[env]
        names |= {members.group_keys[item]: members.groups[item] for item in items.tolist()}
    shared = [name for key, name in names.items() if key and group_id(key) in known]
    if shared and not paired:
        raise UserError(
            f"the model was trained or selected on {len(shared)} of these groups: "
            f"{first_few(shared)}. Pass --paired if that is intended; if they only share a name, "
            "rename them"
        )
    if shared:
        data.notes.append(
            f"Paired: the model was trained or selected on {len(shared)} of these groups."
        )
