"""The generator and discriminator of Huang et al. 2018."""

from itertools import pairwise

import torch.nn.functional as F
from munch import Munch
from torch import Tensor, nn

from munit.layers import ConvBlock, DenseBlock, ResidualBlock, Stack, UpsamplingBlock


class Decoder(nn.Module):
    def __init__(self, channels: int, widths: list[int], n_res: int, **block: str) -> None:
        super().__init__()
        layers: list[nn.Module] = [
            Stack(*(ResidualBlock(widths[0], **block) for _ in range(n_res)))
        ]
        for inputs, outputs in pairwise(widths):
            # The checkpoints number an upsampling layer here; ours is folded into the block.
            layers += [nn.Identity(), UpsamplingBlock(inputs, outputs, **block)]
        layers.append(ConvBlock(widths[-1], channels, 7, activ="tanh", pad_type=block["pad_type"]))
        self.model = nn.ModuleList(layers)

    def start_faint(self) -> None:
        """Shrink the last layer's first weights: a tanh that starts saturated can stay dead."""
        self.model[-1].get_parameter("conv.weight").data *= 0.1

    def forward(self, content: Tensor, modulation: Tensor) -> Tensor:
        residual_blocks, *other_layers = self.model
        assert isinstance(residual_blocks, Stack)
        modulation = modulation.view(len(content), -1, 2, 2, content.shape[1], 1, 1)
        features = content
        for index, block in enumerate(residual_blocks.model):
            features = block(features, modulation[:, index])
        for layer in other_layers:
            features = layer(features)
        return features


class Generator(nn.Module):
    """An autoencoder that splits an image into a content map and a style code."""

    def __init__(self, channels: int, config: Munch) -> None:
        super().__init__()
        self.channels, self.style_dim = channels, config.style_dim
        self.stride = 2**config.n_downsample
        block = {"activ": config.activ, "pad_type": config.pad_type}
        style_widths = [config.dim * factor for factor in (1, 2, 4, 4, 4)]
        widths = [config.dim * 2**level for level in range(config.n_downsample + 1)]

        self.enc_style = Stack(
            ConvBlock(channels, config.dim, 7, **block),
            *(ConvBlock(*pair, 4, 2, **block) for pair in pairwise(style_widths)),
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(style_widths[-1], config.style_dim, 1),
        )
        self.enc_content = Stack(
            ConvBlock(channels, config.dim, 7, norm="in", **block),
            *(ConvBlock(*pair, 4, 2, norm="in", **block) for pair in pairwise(widths)),
            Stack(*(ResidualBlock(widths[-1], **block) for _ in range(config.n_res))),
        )
        self.dec = Decoder(channels, widths[::-1], config.n_res, **block)
        self.mlp = Stack(
            DenseBlock(config.style_dim, config.mlp_dim, config.activ),
            DenseBlock(config.mlp_dim, config.mlp_dim, config.activ),
            DenseBlock(config.mlp_dim, 4 * config.n_res * widths[-1], "none"),
        )

    def decode(self, content: Tensor, style: Tensor) -> Tensor:
        return self.dec(content, self.mlp(style.flatten(1)))

    def forward(self, images: Tensor) -> Tensor:
        """Reconstruct the images from their own content and style."""
        return self.decode(self.enc_content(images), self.enc_style(images))


class Discriminator(nn.Module):
    """One patch discriminator per scale."""

    def __init__(self, channels: int, config: Munch) -> None:
        super().__init__()
        block = {"activ": config.activ, "pad_type": config.pad_type}
        widths = [config.dim * 2**level for level in range(config.n_layer)]
        self.cnns = nn.ModuleList(
            nn.Sequential(
                ConvBlock(channels, config.dim, 4, 2, **block),
                *(ConvBlock(*pair, 4, 2, norm=config.norm, **block) for pair in pairwise(widths)),
                nn.Conv2d(widths[-1], 1, 1),
            )
            for _ in range(config.num_scales)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        scores = []
        for scale, network in enumerate(self.cnns):
            if scale:
                if not images.is_cpu:
                    # Before torch 2.14.1, CUDA's channels-last gradient ignores the padding.
                    images = images.contiguous()
                images = F.avg_pool2d(images, 3, stride=2, padding=1, count_include_pad=False)
            scores.append(network(images))
        return scores


def smallest_side(config: Munch) -> int:
    """The smallest image that leaves every layer of both networks something to work on."""
    halvings = config.dis.n_layer + config.dis.num_scales - 1 + (config.dis.norm == "in")
    return 2 ** max(4, config.gen.n_downsample + 1, halvings)
