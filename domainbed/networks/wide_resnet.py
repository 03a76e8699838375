"""The pre-activation Wide ResNet of Zagoruyko and Komodakis 2016."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.core.errors import UserError
from domainbed.networks.base import Dropout, FeatureNetwork


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.dropout = Dropout(dropout)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, stride, padding=1)
        self.shortcut = nn.Sequential()
        if inputs != outputs:
            self.shortcut.append(nn.Conv2d(inputs, outputs, 1, stride))

    def forward(self, x: Tensor) -> Tensor:
        residual = self.dropout(self.conv1(F.relu(self.bn1(x))))
        return self.conv2(F.relu(self.bn2(residual))) + self.shortcut(x)


class WideResNet(FeatureNetwork):
    def __init__(
        self,
        input_shape: Sequence[int],
        depth: int = 16,
        widen_factor: int = 2,
        dropout_rate: float = 0.0,
    ) -> None:
        super().__init__()
        if depth < 10 or depth % 6 != 4:
            raise UserError(f"a Wide ResNet's depth is 10, 16, 22 and so on, not {depth}")

        def stage(inputs: int, outputs: int, stride: int) -> nn.Module:
            first = _Block(inputs, outputs, stride, dropout_rate)
            others = (_Block(outputs, outputs, 1, dropout_rate) for _ in range(depth // 6 - 1))
            return nn.Sequential(first, *others)

        width = 16 * widen_factor
        self.n_outputs = 4 * width
        self.conv1 = nn.Conv2d(input_shape[0], 16, 3, padding=1)
        self.layer1 = stage(16, width, stride=1)
        self.layer2 = stage(width, 2 * width, stride=2)
        self.layer3 = stage(2 * width, 4 * width, stride=2)
        self.bn1 = nn.BatchNorm2d(4 * width, momentum=0.9)

    def features(self, x: Tensor) -> Tensor:
        x = self.layer3(self.layer2(self.layer1(self.conv1(x))))
        return F.relu(self.bn1(x)).mean((2, 3))
