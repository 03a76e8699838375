"""The frozen translator: the content of an image, decoded in another style."""

import copy
import math
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from munch import Munch
from torch import Tensor, nn

from munit.checkpoints import read_tensors
from munit.config import load_config
from munit.errors import MunitError
from munit.networks import Generator
from munit.pixels import PIXEL_RANGES, PixelRange
from munit.precision import MixedPrecision, autocast

# Larger batches are translated in parts. At full width, this many pixels take about 2 GiB.
_PIXELS_AT_ONCE = 32 * 224**2


def check_channels(given: int, channels: int) -> None:
    if given != channels and (given, channels) != (2, 3):
        raise MunitError(f"the translator takes {channels}-channel images, and these have {given}")


def fit_channels(images: Tensor, channels: int) -> Tensor:
    """A three-channel generator serves two-channel digits through a zero channel."""
    check_channels(images.shape[1], channels)
    return images if images.shape[1] == channels else F.pad(images, (0, 0, 0, 0, 0, 1))


def crop_to_stride(images: Tensor, stride: int) -> Tensor:
    """The part of the images that a generator gives back."""
    height, width = (side - side % stride for side in images.shape[2:])
    return images[..., :height, :width]


class _Restyle(MixedPrecision):
    """The half of two generators that a translation needs. This is the part to compile."""

    def __init__(self, source: Generator, target: Generator, pixel_range: str) -> None:
        super().__init__()
        self.range = PixelRange(pixel_range)
        self.encode, self.modulate, self.decode = copy.deepcopy(
            (source.enc_content, target.mlp, target.dec)
        )

    def forward(self, pixels: Tensor, style: Tensor) -> Tensor:
        with autocast(pixels, self.autocast_dtype):
            output = self.decode(self.encode(self.range(pixels)), self.modulate(style))
        return self.range.to_pixels(output.to(pixels.dtype))


class Translator(nn.Module):
    """`G(images, style=None)`, with pixels in [0, 1] on both sides."""

    def __init__(self, source: Generator, target: Generator, pixel_range: str) -> None:
        super().__init__()
        if pixel_range == "imagenet" and source.channels != 3:
            raise MunitError("the pixel range `imagenet` needs a three-channel generator")
        self.channels, self.style_dim, self.stride = (
            source.channels,
            target.style_dim,
            source.stride,
        )
        self.pixel_range = pixel_range
        self.network = _Restyle(source, target, pixel_range)
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor, style: Tensor | None = None) -> Tensor:
        """`style` is one code for each image or one for all; by default each gets a fresh one.

        As in the original, each side comes out rounded down to a multiple of `stride`.
        """
        if style is None:
            style = torch.randn(len(images), self.style_dim, device=images.device)
        style = style.to(images).reshape(-1, self.style_dim).expand(len(images), -1)
        parts = math.ceil(images[:, 0].numel() / _PIXELS_AT_ONCE)
        inputs = fit_channels(images, self.channels)
        if parts > 1:
            outputs = torch.cat(list(map(self.network, inputs.chunk(parts), style.chunk(parts))))
        else:
            outputs = self.network(inputs, style)
        return outputs[:, : images.shape[1]]

    def at_same_size(self, images: Tensor, style: Tensor | None = None) -> Tensor:
        """Translate images of any size without losing their last rows and columns."""
        height, width = images.shape[2:]
        if height % self.stride or width % self.stride:
            padding = (0, -width % self.stride, 0, -height % self.stride)
            images = F.pad(images, padding, mode="replicate")
        return self(images, style)[..., :height, :width]


class GeneratorPair(nn.Module):
    """Generators `a` and `b`, as a checkpoint holds them."""

    def __init__(self, channels: int, config: Munch) -> None:
        super().__init__()
        self.a = Generator(channels, config.gen)
        self.b = self.a if config.shared_generator else Generator(channels, config.gen)

    @classmethod
    def from_checkpoint(cls, checkpoint: Any, config: Munch) -> Self:
        try:
            sides = {side: dict(checkpoint[side]) for side in "ab"}
            channels = sides["a"]["enc_content.model.0.conv.weight"].shape[1]
        except (LookupError, TypeError, ValueError):
            raise MunitError("it does not hold MUNIT's generators `a` and `b`") from None
        stored = {
            f"{side}.{key}": tensor
            for side, state in sides.items()
            for key, tensor in state.items()
            if ".norm.running_" not in key and "num_batches_tracked" not in key  # never used
        }
        with torch.random.fork_rng(devices=[]):  # loading leaves the caller's draws alone
            pair = cls(channels, Munch(config, shared_generator=False))
        expected = pair.state_dict()
        for key in expected | stored:
            needed, found = (
                list(state[key].shape) if key in state else "absent" for state in (expected, stored)
            )
            if needed != found:
                raise MunitError(f"{key} is {found} in the file and {needed} by the config")
        pair.load_state_dict(stored)
        return pair

    def to_checkpoint(self) -> dict[str, dict[str, Tensor]]:
        return {
            side: {key: value.cpu().contiguous() for key, value in generator.state_dict().items()}
            for side, generator in (("a", self.a), ("b", self.b))
        }

    def translator(self, pixel_range: str) -> Translator:
        """A frozen copy that translates from a to b."""
        return Translator(self.a, self.b, pixel_range).to(next(self.parameters()).device)

    @torch.no_grad()
    def reconstruction_error(self, pixels: Tensor, pixel_range: str) -> float:
        """Mean absolute error in pixels, if the generator is taken to use that range."""
        convert = PixelRange(pixel_range).to(pixels.device)
        pixels = crop_to_stride(fit_channels(pixels, self.a.channels), self.a.stride)
        errors = [
            (convert.to_pixels(self.a(convert(part))) - part).abs().mean((1, 2, 3))
            for part in pixels.split(16)
        ]
        return torch.cat(errors).mean().item()

    def find_pixel_range(self, pixels: Tensor) -> str:
        """The range in which these images are reconstructed best."""
        ranges = [name for name in PIXEL_RANGES if name != "imagenet" or self.a.channels == 3]
        return min(ranges, key=lambda name: self.reconstruction_error(pixels, name))


def load_generators(model_path: str | Path, config: Munch) -> tuple[GeneratorPair, dict[str, Any]]:
    """The generators in a checkpoint, and whatever else it holds."""
    checkpoint = read_tensors(model_path)
    try:
        pair = GeneratorPair.from_checkpoint(checkpoint, config)
    except MunitError as error:
        raise MunitError(f"the translator {model_path} does not fit: {error}") from None
    return pair, {key: value for key, value in checkpoint.items() if key not in ("a", "b")}


def load_translator(
    model_path: str | Path, config_path: str | Path, pixel_range: str | None = None
) -> Translator:
    """`pixel_range` is for configs that do not state theirs, such as the original's."""
    config = load_config(config_path)
    pixel_range = pixel_range or config.pixel_range
    if pixel_range not in PIXEL_RANGES:
        raise MunitError(
            f"which pixels was this generator trained on? Add pixel_range to {config_path}, "
            f"or pass it: one of {', '.join(map(repr, PIXEL_RANGES))}"
        )
    return load_generators(model_path, config)[0].translator(pixel_range)
