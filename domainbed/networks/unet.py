"""A U-Net that can hand out any stage's features, and the domain classifier that reads them.

With L levels there are 2L - 1 stages of two convolutions: 1 to L go down, and the rest come up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from domainbed.hyperparameters import Hparams
from munit.precision import MixedPrecision, autocast, in_format_of


class _GroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        # The CPU's channels-last backward is slower than two changes of layout.
        reordered = input.contiguous() if input.is_cpu and input.requires_grad else input
        return in_format_of(input, super().forward(reordered))


NORMS: dict[str, Callable[[int], nn.Module]] = {
    "instance": lambda width: _GroupNorm(width, width),
    "group": lambda width: _GroupNorm(math.gcd(width, 8), width),
    "layer": lambda width: _GroupNorm(1, width),
    "none": lambda width: nn.Identity(),
}
_Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Level:
    """In [z, y, x]. `pool` leads to this level from the one above."""

    pool: _Triple
    kernel: _Triple


def _triple(values: Sequence[int]) -> _Triple:
    z, y, x = values
    return z, y, x


def plan_levels(patch_xyz: Sequence[int], hparams: Hparams) -> list[Level]:
    """Thick slices are neither pooled nor convolved across until the other axes catch up."""
    sides = [float(side) for side in patch_xyz[::-1]]
    spacing = hparams["spacing"][::-1] if hparams["unet_anisotropic"] else [1.0] * 3
    levels, pool = [], [1, 1, 1]
    for _ in range(hparams["unet_levels"]):
        finest = min((mm for mm, side in zip(spacing, sides, strict=True) if side > 1), default=1)
        fine = [side > 1 and mm < 2 * finest for mm, side in zip(spacing, sides, strict=True)]
        levels.append(Level(_triple(pool), _triple([3 if is_fine else 1 for is_fine in fine])))
        pool = [
            2 if is_fine and side >= 4 else 1 for is_fine, side in zip(fine, sides, strict=True)
        ]
        sides = [side / factor for side, factor in zip(sides, pool, strict=True)]
        if hparams["unet_anisotropic"]:
            spacing = [mm * factor for mm, factor in zip(spacing, pool, strict=True)]
    return levels


def total_pooling(levels: Sequence[Level]) -> list[int]:
    return [math.prod(level.pool[axis] for level in levels) for axis in range(3)]


def fitting_patch(patch_xyz: list[int], hparams: Hparams) -> list[int]:
    """The smallest patch at least this large that every pooling divides evenly."""
    factors = total_pooling(plan_levels(patch_xyz, hparams))[::-1]
    rounded = [side + -side % factor for side, factor in zip(patch_xyz, factors, strict=True)]
    return rounded if rounded == patch_xyz else fitting_patch(rounded, hparams)


class _MaxPool(nn.MaxPool3d):
    def __init__(self, factors: _Triple) -> None:
        super().__init__(factors)
        self.factors = factors

    def forward(self, input: Tensor) -> Tensor:
        if not torch.are_deterministic_algorithms_enabled():
            return super().forward(input)
        # torch may refuse to differentiate its own 3-D pooling in that mode.
        z, y, x = self.factors
        windows = input.unflatten(4, (-1, x)).unflatten(3, (-1, y)).unflatten(2, (-1, z))
        return windows.amax((3, 5, 7))


def _stage(inputs: int, width: int, level: Level, norm: str, pools: bool = False) -> nn.Sequential:
    layers: list[nn.Module] = [_MaxPool(level.pool)] if pools else []
    for channels in (inputs, width):
        conv = nn.Conv3d(channels, width, level.kernel, padding="same", bias=norm != "instance")
        nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
        layers += [conv, NORMS[norm](width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNetwork(MixedPrecision):
    def __init__(self, input_shape: Sequence[int], num_classes: int, hparams: Hparams) -> None:
        super().__init__()
        self.levels = levels = plan_levels(input_shape[:0:-1], hparams)
        self.widths = widths = [hparams["unet_width"] * 2**depth for depth in range(len(levels))]
        norm, rising = hparams["unet_norm"], range(len(levels) - 2, -1, -1)
        inputs = [input_shape[0], *widths]
        self.stages = nn.ModuleList(
            [
                _stage(inputs[d], widths[d], level, norm, pools=d > 0)
                for d, level in enumerate(levels)
            ]
            + [_stage(2 * widths[d], widths[d], levels[d], norm) for d in rising]
        )
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose3d(widths[d + 1], widths[d], levels[d + 1].pool, levels[d + 1].pool)
            for d in rising
        )
        self.head = nn.Conv3d(widths[0], num_classes, 1)
        # Start at "mostly background", or the features are spent on that and an organ is lost.
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[1:], -3)

    def depth_of(self, stage: int) -> int:
        """How many poolings lie above a stage."""
        return min(stage - 1, len(self.stages) - stage)

    def forward(
        self, x: Tensor, tap: int = 0, segmented: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits of the first `segmented` images, and stage `tap`'s features of all of them."""
        skips: list[Tensor] = []
        dtype, tapped = x.dtype, x
        with autocast(x, self.autocast_dtype):
            for number, stage in enumerate(self.stages, start=1):
                if number > len(self.levels):
                    upsampled = self.upsamplers[number - len(self.levels) - 1](x)
                    x = torch.cat([upsampled, skips.pop()[: len(x)]], dim=1)
                x = stage(x)
                if number < len(self.levels):
                    skips.append(x)
                if number == tap:
                    tapped, x = x, x[:segmented]
            return self.head(x).to(dtype), tapped


class DomainClassifier(MixedPrecision):
    """Stages down to the U-Net's coarsest grid, a dense layer, and the logit of "target".

    It has no normalisation, which would remove the very differences that it is to find.
    """

    def __init__(self, unet: UNetwork, stage: int, patch: Sequence[int], width: int) -> None:
        super().__init__()
        depth = unet.depth_of(stage)
        levels = unet.levels[depth:]
        *widths, dense = (width * 2 ** min(index, 3) for index in range(len(levels) + 1))
        inputs = [unet.widths[depth], *widths]
        coarsest_voxels = math.prod(patch) // math.prod(total_pooling(unet.levels))
        self.layers = nn.Sequential(
            *(_stage(inputs[i], widths[i], lv, "none", pools=i > 0) for i, lv in enumerate(levels)),
            nn.Flatten(),
            nn.Linear(widths[-1] * coarsest_voxels, dense),
            nn.ReLU(),
            nn.Linear(dense, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        with autocast(features, self.autocast_dtype):
            return self.layers(features)[:, 0].to(torch.get_default_dtype())
