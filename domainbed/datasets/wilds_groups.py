"""WILDS' images under DomainBed's protocol: a domain for each group, and no official splits."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from domainbed.core.catalog import DOMAINS
from domainbed.core.errors import UserError
from domainbed.datasets.image_files import Benchmark, Listing


class WildsGroups(Benchmark):
    CHECKPOINT_FREQ = 100
    NAME: ClassVar[str]
    GROUP: ClassVar[str]

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        from domainbed.datasets import wilds_package  # it imports pandas

        source = wilds_package.open_dataset(cls.NAME, Path(root), "official")
        groups = source.metadata_array.numpy()[:, source.metadata_fields.index(cls.GROUP)]
        labels = np.array(wilds_package.class_names(cls.NAME), object)[source.y_array.numpy()]
        listings = []
        for number, name in enumerate(cls.ENVIRONMENTS):
            if not len(indices := np.flatnonzero(groups == number)):
                raise UserError(f"{source.data_dir} has no images of {name}")
            files = wilds_package.image_paths(source, indices)
            listings.append(
                Listing(name, Path(source.data_dir, name), files, list(labels[indices]))
            )
        return listings

    @classmethod
    def classes_of(cls, listings: Sequence[Listing]) -> list[str]:
        from domainbed.datasets import wilds_package

        return wilds_package.class_names(cls.NAME)


class WILDSCamelyon(WildsGroups):
    NAME, GROUP, FOLDER = "camelyon17", "hospital", "camelyon17_v1.0"
    ENVIRONMENTS = DOMAINS["WILDSCamelyon"]
    PUBLISHED_COUNTS = (59436, 34904, 85054, 129838, 146722)


class WILDSFMoW(WildsGroups):
    NAME, GROUP, FOLDER = "fmow", "region", "fmow_v1.1"
    ENVIRONMENTS = DOMAINS["WILDSFMoW"]
