"""A dataset is a list of domains, each decoded once into 8-bit pixels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from domainbed.core.errors import UserError
from domainbed.core.files import short_digest
from domainbed.datasets.groups import NO_GROUPS, Members
from domainbed.datasets.pixel_range import FULL_16_BITS, Range
from domainbed.hyperparameters import Hparam, Hparams
from munit.pixels import PixelRange


def image_id(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def to_pixels(images: Tensor) -> Tensor:
    """From [item, height, width, channel] to floats with channels last. uint8 goes to [0, 1]."""
    return images.permute(0, 3, 1, 2) / (255 if images.dtype == torch.uint8 else 1)


@dataclass
class Domain:
    images: np.ndarray  # [item, height, width, channel]: ours are uint8, possibly memory-mapped
    labels: np.ndarray  # int64 [item]
    ids: np.ndarray  # int64 [item]: a hash of each image, by which translators record what they saw
    copies: int = 1  # so many consecutive items come from one source image, and share its split
    input_range: str = "[0, 1]"
    contents: np.ndarray | None = None  # like ids, but equal for copies in any lossless format

    @property
    def content_ids(self) -> np.ndarray:
        return self.ids if self.contents is None else self.contents

    @classmethod
    def from_tensors(cls, images: Tensor, labels: Tensor, copies: int = 1) -> "Domain":
        """`images` is uint8 [item, channel, height, width]."""
        pixels = images.permute(0, 2, 3, 1).contiguous().numpy()
        ids = np.array([image_id(image.tobytes()) for image in pixels], dtype=np.int64)
        return cls(pixels, labels.long().numpy(), ids, copies)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        """One network input, without augmentation, and its label."""
        pixels = to_pixels(torch.tensor(self.images[[index]]))[0]
        return PixelRange(self.input_range)(pixels), int(self.labels[index])


class Dataset:
    """Built as `(root, test_envs, hparams)`. What is random comes from torch's global generator."""

    TASK: ClassVar[str]
    N_STEPS = 5001
    CHECKPOINT_FREQ = 100
    SWAD_CHECKPOINT_FREQ = 100
    ENVIRONMENTS: ClassVar[Sequence[str]] = ()
    DEFAULT_TEST_ENV = 0
    NEEDS_DATA_DIR = False
    SMALL_IMAGES = False  # chooses between DomainBed's two search spaces
    DRAWN_FOR_EACH_TRIAL = False
    HPARAMS: ClassVar[dict[str, Hparam]] = {}
    OWN_DEFAULTS: ClassVar[dict[str, Any]] = {}  # values, or whole declarations

    def __init__(
        self, root: str | Path = ".", test_envs: Sequence[int] = (), hparams: Hparams | None = None
    ) -> None:
        self.domain_names = [names[0] for names in self.names_by_domain(root)]

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        """Each domain's name, then any other name it answers to."""
        if not cls.ENVIRONMENTS:
            raise UserError(f"{cls.__name__} must name its domains in ENVIRONMENTS")
        return [(str(name),) for name in cls.ENVIRONMENTS]

    def sizes(self) -> list[int]:
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Changes with any image, label or order, and not with where the files are."""
        raise NotImplementedError


class MultipleDomainDataset(Dataset):
    """Images with one label each."""

    TASK = "classification"
    N_WORKERS = 8  # for loaders that scripts build themselves
    INPUT_SHAPE: ClassVar[tuple[int, ...]] = (3, 224, 224)
    AUGMENTED = False
    CROPPED = True  # whether augmentation includes the random crop
    IS_BENCHMARK = False
    HAS_OWN_FILES = False  # the user's, whose leaks are refused and whose splits are listed
    TRANSLATOR_CONFIG: ClassVar[str | None] = None  # by default, the one for the image size

    datasets: list[Domain]
    class_names: list[str]
    holds_pixels = True  # an outside dataset may hold any numbers
    mirrored = True  # whether augmentation includes the mirror image
    has_deep_pictures = False  # of more than 8 bits, whose pixels depend on pixel_range
    pixel_range: Range | None = None  # None gives each deep picture its own

    @cached_property  # so that a subclass may assign it, as in DomainBed
    def input_shape(self) -> tuple[int, ...]:
        _, height, width, channels = self.datasets[0].images.shape
        return channels, height, width

    @property
    def input_range(self) -> str:
        return self.datasets[0].input_range

    @property
    def range_key(self) -> str | None:
        """What decides the pixels beside the images' ids and size. A cache's key needs it."""
        if self.has_deep_pictures and self.pixel_range != FULL_16_BITS:
            return str(self.pixel_range)
        return None

    @cached_property
    def num_classes(self) -> int:
        return len(self.class_names)

    def sizes(self) -> list[int]:
        return list(map(len, self.datasets))

    def members(self, group_by: str | None) -> list[Members]:
        """Images that are not files are named by their positions."""
        if group_by not in (None, NO_GROUPS):
            raise UserError(f"--group_by needs files, and {type(self).__name__} has none")
        found = []
        for name, domain in zip(self.domain_names, self.datasets, strict=True):
            paths = [f"{name}/{item}" for item in range(len(domain))]
            groups = [""] * len(domain)
            if domain.copies > 1:
                groups = [f"{name}/{item // domain.copies}" for item in range(len(domain))]
            found.append(Members(name, paths, groups, domain.content_ids.tolist()))
        return found

    def fingerprint(self) -> str:
        parts = [domain.ids.tobytes() + domain.labels.tobytes() for domain in self.datasets]
        return short_digest("".join(map(short_digest, parts)).encode())

    def __len__(self) -> int:
        return len(self.datasets)

    def __getitem__(self, index: int) -> Domain:
        return self.datasets[index]
