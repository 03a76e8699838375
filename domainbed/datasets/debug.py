"""Synthetic noise, for trying a command in seconds."""

from collections.abc import Sequence
from pathlib import Path

import torch

from domainbed.core.catalog import DOMAINS
from domainbed.datasets.base import Domain, MultipleDomainDataset
from domainbed.hyperparameters import Hparams


class Debug28(MultipleDomainDataset):
    ENVIRONMENTS = DOMAINS["Debug28"]
    INPUT_SHAPE = (3, 28, 28)
    DRAWN_FOR_EACH_TRIAL = True
    SMALL_IMAGES = True
    TRANSLATOR_CONFIG = "debug"

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        super().__init__(root, test_envs, hparams)
        self.class_names = ["0", "1"]
        self.datasets = [
            Domain.from_tensors(
                torch.randint(256, (16, *self.INPUT_SHAPE), dtype=torch.uint8),
                torch.randint(2, (16,)),
            )
            for _ in self.ENVIRONMENTS
        ]


class Debug224(Debug28):
    INPUT_SHAPE = (3, 224, 224)
    SMALL_IMAGES = False
