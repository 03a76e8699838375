"""The featurizer of a run whose backbone is frozen, and whose inputs are that one's features."""

from torch import Tensor, nn


class FrozenFeatures(nn.Module):
    """Passes features on, or adds what a small trainable layer makes of them.

    An input is [item, feature], or [item, view, feature], of which it takes the first view.
    """

    def __init__(self, width: int, adapter_width: int) -> None:
        super().__init__()
        self.n_outputs = width
        self.adapter: nn.Module | None = None
        if adapter_width:
            back = nn.Linear(adapter_width, width)
            nn.init.zeros_(back.weight)  # so that training starts from the backbone's features
            nn.init.zeros_(back.bias)
            self.adapter = nn.Sequential(nn.Linear(width, adapter_width), nn.ReLU(), back)

    def forward(self, x: Tensor) -> Tensor:
        features = x[:, 0] if x.dim() == 3 else x
        return features if self.adapter is None else features + self.adapter(features)
