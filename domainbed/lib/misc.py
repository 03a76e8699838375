"""For outside algorithms and scripts."""

import operator
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Subset

from domainbed.core import transcript
from domainbed.core.seeds import seed_hash as seed_hash
from domainbed.datasets.sampling import balancing_weights
from domainbed.datasets.splits import shuffle_and_cut
from domainbed.lib.algorithm_parts import LARS as LARS
from domainbed.lib.algorithm_parts import Batch
from domainbed.lib.algorithm_parts import ErmPlusPlusMovingAvg as ErmPlusPlusMovingAvg
from domainbed.lib.algorithm_parts import MovingAverage as MovingAverage
from domainbed.lib.algorithm_parts import Nonparametric as Nonparametric
from domainbed.lib.algorithm_parts import SupConLossLambda as SupConLossLambda
from domainbed.lib.algorithm_parts import l2_between_dicts as l2_between_dicts
from domainbed.lib.algorithm_parts import proj as proj
from domainbed.lib.algorithm_parts import random_pairs_of_minibatches as random_pairs_of_minibatches
from domainbed.lib.algorithm_parts import split_meta_train_test as split_meta_train_test


def split_dataset(dataset: Any, n: int, seed: int = 0) -> tuple[Subset[Any], Subset[Any]]:
    """`n` random items, and the rest."""
    first, rest = shuffle_and_cut(np.arange(len(dataset)), n, seed)
    return Subset(dataset, first.tolist()), Subset(dataset, rest.tolist())


def make_weights_for_balanced_classes(dataset: Any) -> Tensor:
    labels = np.array([int(dataset[index][1]) for index in range(len(dataset))])
    return torch.from_numpy(balancing_weights(labels)).float()


@torch.no_grad()
def accuracy(network: Any, loader: Iterable[Batch], weights: Tensor | None, device: Any) -> float:
    """`weights` follow the loader's order. A single logit counts as class 1 above zero."""
    network.eval()
    hits = []
    for x, y in loader:
        logits = network.predict(x.to(device))
        predicted = logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1)
        hits.append(predicted.cpu() == y.cpu().flatten())
    network.train()
    return float(np.average(torch.cat(hits), weights=None if weights is None else weights.cpu()))


def print_row(row: Iterable[Any], colwidth: int = 10, latex: bool = False) -> None:
    cells = (f"{cell:.10f}" if isinstance(cell, float | np.floating) else str(cell) for cell in row)
    separator, end = (" & ", "\\\\") if latex else ("  ", "")
    print(separator.join(f"{cell:{colwidth}.{colwidth}}" for cell in cells), end)


class Tee(transcript.Tee):
    """Writes to standard output and to a file."""

    def __init__(self, fname: str | Path, mode: str = "a") -> None:
        super().__init__(sys.stdout, open(fname, mode, 1, "utf-8"))  # noqa: SIM115


def _keywise(operation: Callable[[Any, Any], Any]) -> Callable[["ParamDict", Any], "ParamDict"]:
    def method(self: "ParamDict", other: Any) -> "ParamDict":
        others = other if isinstance(other, Mapping) else dict.fromkeys(self, other)
        return ParamDict((name, operation(value, others[name])) for name, value in self.items())

    return method


class ParamDict(OrderedDict[str, Any]):
    """A state dict with arithmetic, against a number or another state dict."""

    __add__ = __radd__ = _keywise(operator.add)
    __mul__ = __rmul__ = _keywise(operator.mul)
    __sub__ = _keywise(operator.sub)
    __rsub__ = _keywise(lambda own, other: other - own)
    __truediv__ = _keywise(operator.truediv)

    def __neg__(self) -> "ParamDict":
        return self * -1
