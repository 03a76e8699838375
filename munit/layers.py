"""MUNIT's building blocks. Attribute names are those of its published checkpoints."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from munit.precision import in_format_of
from munit.winograd import convolve_3x3

EPSILON = 1e-5
PADDING_MODES = {"zero": "zeros", "reflect": "reflect", "replicate": "replicate"}
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "lrelu": partial(nn.LeakyReLU, 0.2),
    "prelu": nn.PReLU,
    "selu": nn.SELU,
    "tanh": nn.Tanh,
    "none": nn.Identity,
}


def instance_norm(features: Tensor) -> Tensor:
    if features.is_cpu:
        # Its channels-last kernel takes E[x^2] - E[x]^2, which cancels on low-contrast images.
        features = features - features.detach().mean((2, 3), keepdim=True)
    # One group per channel is instance norm, and on a CPU it keeps channels last.
    return in_format_of(features, F.group_norm(features, features.shape[1], eps=EPSILON))


class InstanceNorm(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return instance_norm(features)


class LayerNorm(nn.Module):
    """Not GroupNorm(1): the deviation is unbiased, and epsilon is added outside the root."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.rand(channels))
        self.beta = nn.Parameter(torch.zeros(channels))

    def forward(self, features: Tensor) -> Tensor:
        centred = features - features.mean((1, 2, 3), keepdim=True)
        length = torch.linalg.vector_norm(centred, dim=(1, 2, 3), keepdim=True)
        deviation = length / (features[0].numel() - 1) ** 0.5
        scale = self.gamma[:, None, None] / (deviation + EPSILON)
        return torch.addcmul(self.beta[:, None, None], centred, scale)


NORMS: dict[str, Callable[[int], nn.Module]] = {
    "none": lambda channels: nn.Identity(),
    "in": lambda channels: InstanceNorm(),
    "ln": LayerNorm,
}


class ConvBlock(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        *,
        norm: str = "none",
        activ: str,
        pad_type: str,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            inputs,
            outputs,
            kernel,
            stride,
            padding=(kernel - 1) // 2,
            padding_mode=PADDING_MODES[pad_type],  # type: ignore[arg-type]
        )
        self.norm = NORMS[norm](outputs)
        self.activation = ACTIVATIONS[activ]()

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.convolve(features)))

    def convolve(self, features: Tensor) -> Tensor:
        conv = self.conv
        if conv.kernel_size != (3, 3) or conv.padding_mode == "zeros":
            return conv(features)
        return convolve_3x3(
            F.pad(features, (1, 1, 1, 1), conv.padding_mode), conv.weight, conv.bias
        )


class UpsamplingBlock(ConvBlock):
    """Nearest x2 upsampling and a 5x5 convolution, in 9 multiplications instead of 25.

    Neighbouring taps of the 5x5 kernel read the same low-resolution pixel. Adding them up gives
    one 3x3 kernel for each of the four positions in an upsampled pixel.
    """

    merge_taps: Tensor

    def __init__(self, inputs: int, outputs: int, *, activ: str, pad_type: str) -> None:
        super().__init__(inputs, outputs, 5, norm="ln", activ=activ, pad_type=pad_type)
        pixel_under_tap = (torch.arange(2)[:, None] + torch.arange(5)) // 2
        self.register_buffer("merge_taps", torch.eye(3)[pixel_under_tap], persistent=False)

    def convolve(self, features: Tensor) -> Tensor:
        conv = self.conv
        assert conv.bias is not None
        kernels = torch.einsum("oihw,phy,qwx->opqiyx", conv.weight, *[self.merge_taps] * 2)
        kernels, bias = kernels.flatten(0, 2), conv.bias[:, None].expand(-1, 4).flatten()
        if conv.padding_mode == "zeros":
            return F.pixel_shuffle(F.conv2d(features, kernels, bias, padding=1), 2)

        padded = F.pad(features, (1, 1, 1, 1), mode="replicate")
        output = F.pixel_shuffle(convolve_3x3(padded, kernels, bias), 2)
        if conv.padding_mode == "reflect":
            # Reflection differs from replication only in the outermost output pixels.
            output[:, :, :: output.shape[2] - 1] = self._outermost(features, dim=2)
            output[:, :, :, :: output.shape[3] - 1] = self._outermost(features, dim=3)
        return output

    def _outermost(self, features: Tensor, dim: int) -> Tensor:
        """The first and last output lines along `dim`, computed the long way."""
        ends = torch.cat([features.narrow(dim, 0, 2), features.narrow(dim, -2, 2)], dim)
        padded = F.pad(F.interpolate(ends, scale_factor=2), (2, 2, 2, 2), mode="reflect")
        return F.conv2d(padded, self.conv.weight, self.conv.bias, (7, 1) if dim == 2 else (1, 7))


class DenseBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, activ: str) -> None:
        super().__init__()
        self.fc = nn.Linear(inputs, outputs)
        self.activation = ACTIVATIONS[activ]()

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.fc(features))


class ResidualBlock(nn.Module):
    """Two instance-normalised convolutions, which a style can shift and scale (AdaIN)."""

    def __init__(self, channels: int, *, activ: str, pad_type: str) -> None:
        super().__init__()
        self.model = nn.ModuleList(
            ConvBlock(channels, channels, 3, norm="in", activ=name, pad_type=pad_type)
            for name in (activ, "none")
        )

    def forward(self, features: Tensor, modulation: Tensor | None = None) -> Tensor:
        """`modulation` is [image, convolution, shift or scale, channel, 1, 1]."""
        residual = features
        for index, block in enumerate(self.model):
            assert isinstance(block, ConvBlock)
            residual = block.norm(block.convolve(residual))
            if modulation is not None:
                shift, scale = modulation[:, index].unbind(1)
                residual = residual * scale + shift
            residual = block.activation(residual)
        return features + residual


class Stack(nn.Module):
    """A Sequential, one level down: the checkpoints have `model.` in every key."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.model = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        return self.model(features)
