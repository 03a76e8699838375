"""The images that `evaluate` is given, with their labels matched to a model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.names import find_name, require_name
from domainbed.datasets.cache import cached_in_range
from domainbed.datasets.folders import folder_name, list_domain, list_domains, loose_images
from domainbed.datasets.groups import ItemsByEnv, Members
from domainbed.datasets.image_files import Listing, members_of, refuse_unlabelled
from domainbed.datasets.manifest import list_manifest
from domainbed.datasets.pictures import is_picture
from domainbed.datasets.walking import subfolders
from domainbed.evaluation.reading import ModelReading


@dataclass
class LabelledImages:
    """Each list has an entry for every domain. `items` says which images are to be scored."""

    members: list[Members]
    images: list[np.ndarray]
    labels: list[np.ndarray]
    items: ItemsByEnv
    notes: list[str]


def read_labelled_images(
    source: Path, class_names: Sequence[str], reader: ModelReading, group_by: str | None
) -> LabelledImages:
    listings = _list(source, class_names)
    refuse_unlabelled(listings, "list the others in a manifest")
    names = sorted({label for listing in listings for label in listing.labels})
    index = {name: class_names.index(require_name(name, class_names, "class")) for name in names}
    labels = [np.array([index[label] for label in listing.labels]) for listing in listings]

    decoded = [
        cached_in_range(listing.place, listing.files, reader.reading) for listing in listings
    ]
    notes = [note for listing in listings for note in listing.notes]
    for listing, (_, facts) in zip(listings, decoded, strict=True):
        notes += reader.check(listing.name, facts)
    return LabelledImages(
        members_of(listings, [facts["content"] for _, facts in decoded], group_by),
        [pixels for pixels, _ in decoded],
        labels,
        {env: np.arange(len(own)) for env, own in enumerate(labels)},
        notes,
    )


def _list(source: Path, class_names: Sequence[str]) -> list[Listing]:
    if not source.exists():
        raise UserError(f"{source} does not exist")
    if source.is_file():
        if is_picture(str(source)):
            raise UserError(f"{source} has no label; pass a folder of classes, or use predict")
        if not (listings := list_manifest(source, needs_domains=False)):
            raise UserError(f"{source} lists no images")
        return listings
    if _holds_classes(source, class_names):
        return [list_domain(source.resolve())]
    return list_domains(subfolders(source))


def _holds_classes(folder: Path, class_names: Sequence[str]) -> bool:
    """Rather than domains, whose own folders are named after classes."""

    def has_a_class(parent: Path) -> bool:
        return any(find_name(folder_name(path), class_names) for path in subfolders(parent))

    children = subfolders(folder)
    if any(map(has_a_class, children)):
        return False
    return not children or has_a_class(folder) or any(map(loose_images, children))
