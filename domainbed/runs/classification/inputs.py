"""From stored images to what a classifier takes."""

import math
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from domainbed.core.distributed import world
from domainbed.core.files import cache_folder
from domainbed.core.seeds import seed_hash
from domainbed.datasets.augmentation import DRAWS_PER_IMAGE, augment
from domainbed.datasets.base import MultipleDomainDataset, to_pixels
from domainbed.datasets.splits import Split, SplitDataset
from domainbed.engine.runtime import Runtime, seed_everything
from domainbed.engine.store import ImageStore
from domainbed.translators import Translator
from domainbed.translators.randomness import FixedRandomness, StepRandomness
from munit.pixels import PixelRange

MakeStore = Callable[[dict[int, np.ndarray]], ImageStore]


class Inputs(ABC):
    """Where a classifier's inputs come from. `stored` values are as `store` holds them."""

    store: ImageStore

    @abstractmethod
    def for_evaluation(self, stored: Tensor) -> Tensor: ...

    @abstractmethod
    def augmented(self, stored: Tensor) -> Tensor: ...

    @abstractmethod
    def translate(self, inputs: Tensor) -> Tensor:
        """In a fresh style at every call."""

    @abstractmethod
    def translated_validation(self, split: Split) -> tuple[ImageStore, Split]:
        """These images, translated once in styles that every run of the trial shares."""

    def modules_to_compile(self) -> list[nn.Module]:
        return []

    def training_batch(self, drawn: list[Split]) -> Tensor:
        """What `for_training` takes."""
        return self.store.take(drawn)

    def for_training(self, stored: Tensor, translated_fraction: float) -> Tensor:
        inputs = self.augmented(stored)
        if not translated_fraction:
            return inputs
        draws = world().rand(len(inputs), *[1] * (inputs.dim() - 1), device=inputs.device)
        with torch.no_grad():
            return torch.where(draws < translated_fraction, self.translate(inputs), inputs)


class Preprocessing(nn.Module):
    """Random draws come in as arguments, so that compiling this module does not change them."""

    def __init__(self, dataset: MultipleDomainDataset, channels_last: bool) -> None:
        super().__init__()
        self.range = PixelRange(dataset.input_range)
        self.shape, self.crops = tuple(dataset.input_shape), dataset.CROPPED
        self.mirrors = dataset.mirrored
        self.layout = torch.channels_last if channels_last else torch.contiguous_format

    def forward(self, images: Tensor, augmentation_draws: Tensor | None = None) -> Tensor:
        pixels = to_pixels(images)
        if augmentation_draws is not None:
            pixels = augment(pixels.contiguous(), augmentation_draws, self.crops, self.mirrors)
        return self.from_pixels(pixels)

    def from_pixels(self, pixels: Tensor) -> Tensor:
        inputs = self.range(pixels).contiguous(memory_format=self.layout)
        return inputs if len(self.shape) == 3 else inputs.reshape(-1, *self.shape)


class PixelInputs(Inputs):
    """Images, which are augmented and translated afresh at every step."""

    def __init__(
        self,
        data: SplitDataset,
        runtime: Runtime,
        make_store: MakeStore,
        channels_last: bool,
        translator: Translator | None,
        augmentation: Translator | bool,
    ) -> None:
        """`augmentation` is true for DomainBed's, or a translator to apply in its place."""
        self._data, self._runtime, self._make_store = data, runtime, make_store
        self.translator, self._augmentation = translator, augmentation
        self.preprocessing = Preprocessing(data.dataset, channels_last).to(runtime.device)
        self.store = make_store(dict(enumerate(domain.images for domain in data.dataset.datasets)))

    def for_evaluation(self, stored: Tensor) -> Tensor:
        return self.preprocessing(stored)

    def augmented(self, stored: Tensor) -> Tensor:
        return self._augment(stored, self._draw_augmentation(stored))

    def _draw_augmentation(self, stored: Tensor) -> Tensor | None:
        if isinstance(self._augmentation, Translator):
            return self._augmentation.draw(len(stored), StepRandomness(stored.device))
        if self._augmentation:
            return world().rand(len(stored), DRAWS_PER_IMAGE, device=stored.device)
        return None

    def _augment(self, stored: Tensor, draws: Tensor | None) -> Tensor:
        if isinstance(self._augmentation, Translator):
            pixels = self._augmentation.translate(to_pixels(stored), draws)
            return self.preprocessing.from_pixels(pixels)
        return self.preprocessing(stored, draws)

    def translate(self, inputs: Tensor) -> Tensor:
        assert self.translator is not None
        pixels = self.translator.translate(self.preprocessing.range.to_pixels(inputs))
        return self.preprocessing.from_pixels(pixels.clamp(0, 1))

    def modules_to_compile(self) -> list[nn.Module]:
        own = self.translator.modules_to_compile() if self.translator else []
        return [self.preprocessing, *own]

    def translated_validation(self, split: Split) -> tuple[ImageStore, Split]:
        shape = (len(split), *self._data.dataset[split.env].images.shape[1:])
        positions = Split(split.env, np.arange(len(split)))
        cache_folder().mkdir(parents=True, exist_ok=True)
        # A nameless file: bounded memory for any dataset, and nothing left after a kill.
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            file.truncate(math.prod(shape))
            for first, images in self._translate_once(split, positions):
                file.seek(first * math.prod(shape[1:]))
                file.write(images.tobytes())
            file.flush()
            translated = np.memmap(file, np.uint8, "r", shape=shape)
        return self._make_store({split.env: translated}), positions

    @torch.no_grad()
    def _translate_once(self, split: Split, positions: Split) -> Iterator[tuple[int, np.ndarray]]:
        """The batches that this rank scores, each with its first position."""
        assert self.translator is not None
        seed = seed_hash(self._data.trial_seed, "styles", split.env)
        draws = self.translator.draw(len(split), FixedRandomness(seed))
        for batch in world().share(self.store.batches(positions)):
            first = int(batch.items[0])
            seed_everything(seed, first)  # for a function that draws by itself
            pixels = to_pixels(self.store.take([Split(split.env, split.items[batch.items])]))
            translated = self.translator(pixels, draws[batch.items].to(self._runtime.device))
            yield first, as_stored(translated.clamp(0, 1))


def as_stored(pixels: Tensor) -> np.ndarray:
    return (pixels * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
