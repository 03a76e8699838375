"""The networks for flat inputs, for digits, and for the context of a batch."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from domainbed.hyperparameters import Hparams
from domainbed.networks.base import Dropout, FeatureNetwork
from munit.precision import in_format_of


class MLP(nn.Module):
    """Also a discriminator, whose gradients are penalised: so float32, and never compiled."""

    def __init__(self, n_inputs: int, n_outputs: int, hparams: Hparams) -> None:
        super().__init__()
        width = hparams["mlp_width"]
        self.input = nn.Linear(n_inputs, width)
        self.hiddens = nn.ModuleList(
            nn.Linear(width, width) for _ in range(hparams["mlp_depth"] - 2)
        )
        self.output = nn.Linear(width, n_outputs)
        self.dropout: nn.Module = Dropout(hparams["mlp_dropout"])
        self.n_outputs = n_outputs

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        for layer in (self.input, *self.hiddens):
            x = F.relu(self.dropout(layer(x)))
        return self.output(x)


class MNIST_CNN(FeatureNetwork):
    """Four convolutions, each followed by ReLU and then group norm, and a global mean."""

    def __init__(self, input_shape: Sequence[int], width: int = 64) -> None:
        super().__init__()
        self.n_outputs = wide = 2 * width
        self.conv1 = nn.Conv2d(input_shape[0], width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, wide, 3, stride=2, padding=1)
        self.conv3 = nn.Conv2d(wide, wide, 3, padding=1)
        self.conv4 = nn.Conv2d(wide, wide, 3, padding=1)
        self.bn0, self.bn1, self.bn2, self.bn3 = (
            nn.GroupNorm(8, channels) for channels in (width, wide, wide, wide)
        )

    def features(self, x: Tensor) -> Tensor:
        convolutions = self.conv1, self.conv2, self.conv3, self.conv4
        norms = self.bn0, self.bn1, self.bn2, self.bn3
        for convolve, normalise in zip(convolutions, norms, strict=True):
            x = convolve(x).relu_()
            x = in_format_of(x, normalise(x))
        # Not x.mean(), whose gradient comes back channels-first and is copied at every layer.
        return F.avg_pool2d(x, x.shape[2:]).flatten(1)


class ContextNet(FeatureNetwork):
    """ARM's summary of an image, as one channel of the same size."""

    n_outputs = 1

    def __init__(self, input_shape: Sequence[int], width: int = 64) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in (input_shape[0], width):
            layers += [nn.Conv2d(inputs, width, 5, padding=2), nn.BatchNorm2d(width), nn.ReLU()]
        self.context_net = nn.Sequential(*layers, nn.Conv2d(width, 1, 5, padding=2))

    def features(self, x: Tensor) -> Tensor:
        return self.context_net(x)
