"""A 3x3 convolution in a quarter of the multiplications (Lavin and Gray 2016, F(4x4, 3x3)).

GPU libraries choose such an algorithm by themselves. The CPU's does not.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

Matrix = list[list[float]]

_OUTPUT_TILE, _INPUT_TILE = 4, 6
_INPUT_TRANSFORM: Matrix = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TRANSFORM: Matrix = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
_OUTPUT_TRANSFORM: Matrix = [
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
]
# Below these, moving the tiles about costs more than the multiplications that are saved.
_LEAST_CHANNELS, _LEAST_SIDE = 128, 24


def convolve_3x3(padded: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
    """As `F.conv2d`, on images that have their padding already."""
    is_inference = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    is_large = padded.shape[1] >= _LEAST_CHANNELS and min(padded.shape[2:]) >= _LEAST_SIDE
    if not (padded.is_cpu and is_inference and is_large):
        return F.conv2d(padded, kernels, bias)
    output = winograd(padded, kernels)
    return output if bias is None else output + bias[:, None, None]


def winograd(padded: Tensor, kernels: Tensor) -> Tensor:
    count, channels, height, width = padded.shape
    height, width = height - 2, width - 2
    padded = F.pad(padded, (0, -width % _OUTPUT_TILE, 0, -height % _OUTPUT_TILE))
    tiles = padded.unfold(2, _INPUT_TILE, _OUTPUT_TILE).unfold(3, _INPUT_TILE, _OUTPUT_TILE)
    rows, columns = tiles.shape[2:4]

    # One matrix product over the channels for each of a tile's 36 positions.
    tiles = _transform(_INPUT_TRANSFORM, tiles.permute(4, 5, 0, 2, 3, 1))
    kernels = _transform(_KERNEL_TRANSFORM, kernels.permute(2, 3, 1, 0))
    products = tiles.view(_INPUT_TILE, _INPUT_TILE, -1, channels) @ kernels

    output = _transform(_OUTPUT_TRANSFORM, products).unflatten(2, (count, rows, columns))
    output = output.permute(2, 3, 0, 4, 1, 5).flatten(3, 4).flatten(1, 2)
    return output[:, :height, :width].permute(0, 3, 1, 2)


def _transform(rows: Matrix, values: Tensor) -> Tensor:
    """M V M', for the matrices V in the first two axes."""
    matrix = values.new_tensor(rows)
    transformed = torch.kron(matrix, matrix) @ values.reshape(matrix.shape[1] ** 2, -1)
    return transformed.view(len(matrix), len(matrix), *values.shape[2:])
