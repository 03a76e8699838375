"""The benchmarks made from digits, and the embedded development task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from domainbed.core.catalog import DOMAINS
from domainbed.datasets.base import Domain, MultipleDomainDataset
from domainbed.datasets.mnist import read_embedded_digits, read_mnist
from domainbed.hyperparameters import Hparams


class MultipleEnvironmentMNIST(MultipleDomainDataset):
    """Shuffles the digits once, and deals them out to `dataset_transform(images, digits, env)`."""

    NEEDS_DATA_DIR = True
    SMALL_IMAGES = True
    DRAWN_FOR_EACH_TRIAL = True
    INPUT_SHAPE = (1, 28, 28)

    def __init__(
        self,
        root: str | Path,
        environments: Sequence[Any],
        dataset_transform: Callable[[Tensor, Tensor, Any], Any],
        input_shape: Sequence[int],
        num_classes: int,
    ) -> None:
        super().__init__(root)
        images, digits = self.read_digits(root)
        order, count = torch.randperm(len(images)), len(environments)
        self.datasets = [
            dataset_transform(images[order[env::count]], digits[order[env::count]], setting)
            for env, setting in enumerate(environments)
        ]
        self.input_shape, self.num_classes = tuple(input_shape), num_classes

    def read_digits(self, root: str | Path) -> tuple[Tensor, Tensor]:
        return read_mnist(Path(root))


class ColoredMNIST(MultipleEnvironmentMNIST):
    """Shape predicts the label 75% of the time; colour does better, except in the last domain."""

    ENVIRONMENTS = DOMAINS["ColoredMNIST"]
    INPUT_SHAPE = (2, 28, 28)
    LABEL_NOISE = 0.25
    COLOUR_NOISE = (0.1, 0.2, 0.9)
    COPIES = 1

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        super().__init__(root, self.COLOUR_NOISE, self._colour, self.INPUT_SHAPE, 2)
        self.class_names = ["5 to 9", "0 to 4"]

    def _colour(self, images: Tensor, digits: Tensor, colour_noise: float) -> Domain:
        images, digits = (part.repeat_interleave(self.COPIES, 0) for part in (images, digits))
        labels = (digits < 5) ^ (torch.rand(len(digits)) < self.LABEL_NOISE)
        green = labels ^ (torch.rand(len(digits)) < colour_noise)
        lit_channel = torch.stack([~green, green], dim=1)[..., None, None]
        return Domain.from_tensors(images[:, None] * lit_channel, labels, self.COPIES)


class ColoredDigits(ColoredMNIST):
    """The embedded task: ColoredMNIST's recipe on 5,000 digits at 16 px. A development set."""

    N_STEPS = 1001
    INPUT_SHAPE = (2, 16, 16)
    DEFAULT_TEST_ENV = 2
    NEEDS_DATA_DIR = False
    COPIES = 8
    TRANSLATOR_CONFIG = "demo"
    OWN_DEFAULTS: ClassVar = {
        "cnn_width": 16,
        "lr": 2e-3,
        "mbdg_gamma": 0.001,
        "mbdg_dual_step_size": 2.0,
    }

    def read_digits(self, root: str | Path) -> tuple[Tensor, Tensor]:
        images, digits = read_embedded_digits()
        without_margin = images[:, None, 2:-2, 2:-2].float()
        small = F.interpolate(without_margin, self.INPUT_SHAPE[1:], mode="bilinear", antialias=True)
        return small[:, 0].round().byte(), digits


class RotatedMNIST(MultipleEnvironmentMNIST):
    ENVIRONMENTS = DOMAINS["RotatedMNIST"]

    def __init__(self, root: str | Path, test_envs: Sequence[int], hparams: Hparams) -> None:
        super().__init__(
            root, list(map(int, self.ENVIRONMENTS)), self._rotate, self.INPUT_SHAPE, 10
        )
        self.class_names = list("0123456789")

    def _rotate(self, images: Tensor, digits: Tensor, degrees: int) -> Domain:
        rotated = [
            np.asarray(Image.fromarray(image).rotate(degrees, Image.Resampling.BILINEAR))
            for image in images.numpy()
        ]
        return Domain.from_tensors(torch.from_numpy(np.stack(rotated))[:, None], digits)
