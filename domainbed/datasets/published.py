"""The benchmarks that are stored as `domain/class/image`."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from domainbed.core.catalog import DOMAINS
from domainbed.core.errors import UserError
from domainbed.datasets.folders import ImageFolder, folder_name
from domainbed.datasets.image_files import Benchmark
from domainbed.datasets.walking import subfolders
from domainbed.hyperparameters import Hparam, power


class PublishedImageFolder(Benchmark, ImageFolder):
    """Its domains go by DomainBed's short names, and by those of their folders."""

    FOLDER: ClassVar[str]
    FOLDER_STARTS: ClassVar[Sequence[str]] = ()  # if they are not the short names

    @classmethod
    def domain_folders(cls, root: str | Path) -> list[Path]:
        benchmark, starts = Path(root) / cls.FOLDER, cls.FOLDER_STARTS or cls.ENVIRONMENTS
        names = [folder.name for folder in subfolders(benchmark)]
        fit = (name.lower().startswith(s.lower()) for name, s in zip(names, starts, strict=True))
        if len(names) != len(starts) or not all(fit):
            raise UserError(
                f"{benchmark} should hold folders starting with {', '.join(starts)}, "
                f"in that order, but holds {names}"
            )
        return [benchmark / name for name in names]

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return list(zip(cls.ENVIRONMENTS, map(folder_name, cls.domain_folders(root)), strict=True))


class VLCS(PublishedImageFolder):
    FOLDER = "VLCS"
    ENVIRONMENTS = DOMAINS["VLCS"]
    PUBLISHED_COUNTS = (1415, 2656, 3282, 3376)
    SWAD_CHECKPOINT_FREQ = 50


class PACS(PublishedImageFolder):
    FOLDER = "PACS"
    ENVIRONMENTS = DOMAINS["PACS"]
    PUBLISHED_COUNTS = (2048, 2344, 1670, 3929)


class OfficeHome(PublishedImageFolder):
    FOLDER = "office_home"
    ENVIRONMENTS = DOMAINS["OfficeHome"]
    PUBLISHED_COUNTS = (2427, 4365, 4439, 4357)


class TerraIncognita(PublishedImageFolder):
    FOLDER = "terra_incognita"
    ENVIRONMENTS = DOMAINS["TerraIncognita"]
    FOLDER_STARTS = tuple(name.replace("L", "location_") for name in ENVIRONMENTS)
    # What the annotations give. DomainBed's paper counts 24,788 images, and not these 24,330.
    PUBLISHED_COUNTS = (4741, 9736, 3970, 5883)


class DomainNet(PublishedImageFolder):
    FOLDER = "domain_net"
    ENVIRONMENTS = DOMAINS["DomainNet"]
    PUBLISHED_COUNTS = (48129, 51605, 72266, 172500, 172947, 69128)
    CHECKPOINT_FREQ = 1000
    SWAD_CHECKPOINT_FREQ = 500
    HPARAMS: ClassVar = Benchmark.HPARAMS | {"batch_size": Hparam(32, power(2, 3, 5), minimum=1)}


class SVIRO(PublishedImageFolder):
    FOLDER = "sviro"
    ENVIRONMENTS = DOMAINS["SVIRO"]
