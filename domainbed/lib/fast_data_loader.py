"""DomainBed's two loaders, for scripts with a loop of their own. `train` uses neither."""

from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler, WeightedRandomSampler

_BATCHES_PER_PASS = 1000


class FastDataLoader(DataLoader[Any]):
    """One shuffled pass at a time, with workers that outlast it."""

    def __init__(self, dataset: Any, batch_size: int, num_workers: int) -> None:
        super().__init__(
            dataset, batch_size, True, num_workers=num_workers, persistent_workers=num_workers > 0
        )


class InfiniteDataLoader:
    """Endless batches, drawn with replacement."""

    def __init__(
        self, dataset: Any, weights: Tensor | None, batch_size: int, num_workers: int
    ) -> None:
        count = batch_size * _BATCHES_PER_PASS
        loader = DataLoader(
            dataset,
            batch_size,
            sampler=RandomSampler(dataset, True, count)
            if weights is None
            else WeightedRandomSampler(weights.tolist(), count),
            num_workers=num_workers,
            persistent_workers=num_workers > 0,
        )
        self._batches = chain.from_iterable(repeat(loader))

    def __iter__(self) -> Iterator[Any]:
        return self._batches
