"""The scores of a classifier's records."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from domainbed.datasets.splits import Split
from domainbed.engine.store import ImageStore

_UNEQUAL_RATIO = 1.5
_LARGEST_CHANCE_MARGIN = 0.05


class Scored(NamedTuple):
    """Images whose scores are recorded."""

    store: ImageStore
    split: Split
    labels: np.ndarray


def accuracy(logits: Tensor, labels: np.ndarray) -> float:
    return float((logits.argmax(1).numpy() == labels).mean())


def balanced_accuracy(logits: Tensor, labels: np.ndarray) -> float:
    """The mean recall of the classes that are present."""
    hits, counts = np.bincount(labels, logits.argmax(1).numpy() == labels), np.bincount(labels)
    return float((hits[counts > 0] / counts[counts > 0]).mean())


def auroc(logits: Tensor, labels: np.ndarray) -> float:
    """Of each class that is present against the rest, averaged. One class alone gives 0.5."""
    from sklearn.metrics import roc_auc_score  # takes a second to import

    if len(present := np.unique(labels)) < 2:
        return 0.5
    scores = logits.double().log_softmax(1).numpy()
    return float(np.mean([roc_auc_score(labels == label, scores[:, label]) for label in present]))


def loss(logits: Tensor, labels: np.ndarray) -> float:
    return F.cross_entropy(logits, torch.from_numpy(labels)).item()


SCORERS: dict[str, Callable[[Tensor, np.ndarray], float]] = {
    "acc": accuracy,
    "balanced_acc": balanced_accuracy,
    "auroc": auroc,
    "loss": loss,
}


def has_unequal_classes(labels: np.ndarray) -> bool:
    counts = np.unique(labels, return_counts=True)[1]
    return bool(counts.max() > _UNEQUAL_RATIO * counts.min())


def chance_level(labels: np.ndarray, is_balanced: bool) -> float:
    """The accuracy of the best constant, and what luck adds to it."""
    counts = np.unique(labels, return_counts=True)[1]
    constant = 1 / len(counts) if is_balanced else counts.max() / len(labels)
    return constant + min(1 / math.sqrt(len(labels)), _LARGEST_CHANCE_MARGIN, (1 - constant) / 2)
