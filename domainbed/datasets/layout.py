"""Telling the kind of a user's data from how it is laid out."""

from itertools import filterfalse
from pathlib import Path

from domainbed.datasets.folders import domain_folders
from domainbed.datasets.scans.sites import is_nnunet
from domainbed.datasets.walking import image_files, subfolders


def dataset_by_layout(root: Path) -> str:
    if root.is_file():
        return "Manifest"
    if is_nnunet(root):
        return "Volumes"
    for domain in filterfalse(is_nnunet, domain_folders(root)):
        names = {folder.name for folder in subfolders(domain)}
        if "images" not in names:
            return "ImageFolder"
        if "labels" not in names and len(names) > 1 and image_files(domain / "images"):
            return "ImageFolder"
    return "Volumes"
