"""Drawing training items, as a function of the seed and the step. Each rank gets its share."""

from functools import lru_cache

import numpy as np

from domainbed.core.distributed import world
from domainbed.core.seeds import seed_hash
from domainbed.datasets.splits import Split


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Under these, every class weighs the same."""
    counts = np.bincount(labels)
    return 1 / (counts[labels] * np.count_nonzero(counts))


class Sampler:
    """Draws a batch from one split, with replacement. Given labels, it balances the classes."""

    def __init__(
        self, split: Split, batch_size: int, seed: int, balance: np.ndarray | None = None
    ) -> None:
        self._split, self._batch_size, self._seed = split, batch_size, seed
        weights = np.ones(len(split)) if balance is None else balancing_weights(balance)
        self._upper_bounds = np.cumsum(weights)

    def draw(self, step: int) -> Split:
        random = np.random.default_rng(seed_hash(self._seed, "batch", self._split.env, step))
        points = world().share(random.random(self._batch_size)) * self._upper_bounds[-1]
        return Split(self._split.env, self._split.items[self._upper_bounds.searchsorted(points)])


class EpochSampler:
    """Goes through a split in a new order each epoch, leaving out a last, short batch."""

    def __init__(self, split: Split, batch_size: int, seed: int) -> None:
        self._split, self._batch_size, self._seed = split, batch_size, seed
        self._order = lru_cache(1)(self._shuffle)

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng(seed_hash(self._seed, "epoch", epoch))
        return random.permutation(self._split.items)

    def draw(self, step: int) -> Split:
        epoch, batch = divmod(step, len(self._split) // self._batch_size)
        items = self._order(epoch)[batch * self._batch_size :][: self._batch_size]
        return Split(self._split.env, world().share(items))
