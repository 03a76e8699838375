"""From stored images to what a classifier takes."""

import torch
from torch import Tensor, nn

from domainbed.core.distributed import world
from domainbed.datasets.augmentation import augment
from domainbed.datasets.base import MultipleDomainDataset, to_pixels
from munit import Translator
from munit.pixels import PixelRange


class NetworkInputs(nn.Module):
    """Normalises pixels, after augmenting or translating them.

    Random draws come in as arguments, so that compiling this module does not change them.
    """

    def __init__(self, dataset: MultipleDomainDataset, channels_last: bool) -> None:
        super().__init__()
        self.range = PixelRange(dataset.input_range)
        self.shape, self.crops = tuple(dataset.input_shape), dataset.CROPPED
        self.layout = torch.channels_last if channels_last else torch.contiguous_format

    def forward(self, images: Tensor, augmentation_draws: Tensor | None = None) -> Tensor:
        pixels = to_pixels(images)
        if augmentation_draws is not None:
            pixels = augment(pixels.contiguous(), augmentation_draws, self.crops)
        return self.from_pixels(pixels)

    def from_pixels(self, pixels: Tensor) -> Tensor:
        inputs = self.range(pixels).contiguous(memory_format=self.layout)
        return inputs if len(self.shape) == 3 else inputs.reshape(-1, *self.shape)

    def translated(self, translator: Translator, inputs: Tensor) -> Tensor:
        styles = world().randn(len(inputs), translator.style_dim, device=inputs.device)
        return self.from_pixels(translator.at_same_size(self.range.to_pixels(inputs), styles))
