"""A trained classifier, with its preprocessing."""

from typing import Any

from torch import Tensor, nn

from domainbed.algorithms import Algorithm
from domainbed.datasets.pixel_range import FULL_16_BITS, Range
from domainbed.hyperparameters import Hparams
from domainbed.models.backbone import load_backbone
from munit.pixels import PixelRange


class Classifier(nn.Module):
    """Maps pixels in [0, 1], shaped [image, *input_shape], to one logit for each class name."""

    def __init__(self, algorithm: Algorithm, content: dict[str, Any]) -> None:
        super().__init__()
        self.algorithm = algorithm
        self.input_shape = tuple(content["model_input_shape"])
        self.class_names: list[str] = content["class_names"]
        self.step: int | None = content["step"]
        self.takes_pixels: bool = content.get("takes_pixels", True)
        self.backbone: nn.Module = nn.Identity()
        self.backbone_digest: str | None = None
        if frozen := content.get("frozen_backbone"):
            self.input_shape, self.backbone_digest = tuple(frozen["input_shape"]), frozen["digest"]
            self.backbone = load_backbone(frozen, content["model_hparams"])
        self.normalise = PixelRange(content["input_range"])
        # The values of a file of more than 8 bits that are 0 and 1. None gives each file its own.
        self.pixel_range: Range | None = content.get("pixel_range", FULL_16_BITS)
        # Of the run that trained it.
        self.args: dict[str, Any] = content["args"]
        self.hparams: Hparams = content["model_hparams"]
        self.seen: dict[str, Tensor] | None = content.get("seen")

    def forward(self, pixels: Tensor) -> Tensor:
        inputs = self.normalise(pixels) if self.takes_pixels else pixels
        return self.algorithm.predict(self.backbone(inputs.contiguous()))
