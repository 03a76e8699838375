"""The datasets, and finding one by name."""

# ruff: noqa: F401
import sys

from domainbed.core import catalog, plugins
from domainbed.datasets.base import Dataset, Domain, MultipleDomainDataset
from domainbed.datasets.debug import Debug28, Debug224
from domainbed.datasets.digits import (
    ColoredDigits,
    ColoredMNIST,
    MultipleEnvironmentMNIST,
    RotatedMNIST,
)
from domainbed.datasets.folders import ImageFolder, MultipleEnvironmentImageFolder
from domainbed.datasets.image_files import ImageFiles, Listing
from domainbed.datasets.manifest import Manifest
from domainbed.datasets.published import PACS, SVIRO, VLCS, DomainNet, OfficeHome, TerraIncognita
from domainbed.datasets.scans.volumes import PelvicPhantom, Volumes
from domainbed.datasets.spawrious import (
    SpawriousM2M_easy,
    SpawriousM2M_hard,
    SpawriousM2M_medium,
    SpawriousO2O_easy,
    SpawriousO2O_hard,
    SpawriousO2O_medium,
)
from domainbed.datasets.wilds_groups import WILDSCamelyon, WILDSFMoW

DATASETS = list(catalog.DOMAINS)


def dataset_name(given: str) -> str:
    return plugins.proper_name(given, sys.modules[__name__], DATASETS, "dataset")


def get_dataset_class(name: str) -> type[Dataset]:
    """A listed name, or `package.module:Class`."""
    return plugins.find_class(dataset_name(name), sys.modules[__name__], Dataset, "dataset")


def num_environments(name: str) -> int:
    return len(get_dataset_class(name).ENVIRONMENTS)
