"""Where each domain keeps its scans and masks: in our layout, or in an nnU-Net raw folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from domainbed.core.errors import UserError
from domainbed.datasets.folders import domain_folders, folder_name

NNUNET_FILE = "dataset.json"


@dataclass(frozen=True)
class Site:
    name: str
    images: Path
    labels: Path
    is_nnunet: bool = False
    label_names: dict[int, str] = field(default_factory=dict)
    may_be_empty: bool = False


def is_nnunet(folder: Path) -> bool:
    return (folder / NNUNET_FILE).is_file() and any(folder.glob("imagesT[rs]"))


def find_sites(root: Path) -> list[Site]:
    """An nnU-Net folder by itself is two domains. `test` comes first, to be held out by default."""
    if is_nnunet(root):
        names = _label_names(root)
        return [
            Site("test", root / "imagesTs", root / "labelsTs", True, names, may_be_empty=True),
            Site("train", root / "imagesTr", root / "labelsTr", True, names),
        ]
    return list(map(site_in, domain_folders(root)))


def site_in(folder: Path) -> Site:
    if not is_nnunet(folder):
        return Site(folder_name(folder), folder / "images", folder / "labels")
    part = "Tr" if any(folder.glob("imagesTr/*")) else "Ts"
    images, labels = folder / f"images{part}", folder / f"labels{part}"
    return Site(folder_name(folder), images, labels, True, _label_names(folder))


def _label_names(folder: Path) -> dict[int, str]:
    path = folder / NNUNET_FILE
    try:
        labels = json.loads(path.read_bytes())["labels"]
        if all(key.isdecimal() for key in labels):  # as nnU-Net's first version has them
            labels = {name: label for label, name in labels.items()}
        ids = {
            str(name): [int(label) for label in (value if isinstance(value, list) else [value])]
            for name, value in labels.items()
        }
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise UserError(f"{path} must be JSON whose labels map names to ids: {error}") from None
    if "ignore" in ids:
        raise UserError(
            f"{path} has an ignore label, for scans that are contoured in part; only whole "
            "organs can be left unknown"
        )
    # A region of several ids names none of them.
    names = {own[0]: name for name, own in ids.items() if len(own) == 1 and own[0] > 0}
    return dict(sorted(names.items()))
