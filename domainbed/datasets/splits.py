"""DomainBed's protocol: each domain's in, out and uda splits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from domainbed.core.seeds import seed_hash
from domainbed.datasets.base import MultipleDomainDataset


@dataclass(frozen=True)
class Split:
    """Some items of one domain."""

    env: int
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def first(self, count: int | None) -> "Split":
        return Split(self.env, self.items[:count])


def shuffle_and_cut(items: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    shuffled = items[np.random.RandomState(seed).permutation(len(items))]
    return shuffled[:count], shuffled[count:]


class SplitDataset:
    """A dataset as one trial divides it."""

    def __init__(
        self,
        dataset: MultipleDomainDataset,
        test_envs: Sequence[int],
        trial_seed: int = 0,
        holdout_fraction: float = 0.2,
        uda_holdout_fraction: float = 0,
    ) -> None:
        self.dataset, self.trial_seed = dataset, trial_seed
        self.test_envs = list(test_envs)
        self.train_envs = [env for env in range(len(dataset)) if env not in test_envs]
        self.in_splits: list[Split] = []
        self.out_splits: list[Split] = []
        self.uda_splits: list[Split] = []
        for env, domain in enumerate(dataset.datasets):
            seed, sources = seed_hash(trial_seed, env), np.arange(len(domain) // domain.copies)
            out, inside = shuffle_and_cut(sources, int(len(sources) * holdout_fraction), seed)
            if env in test_envs:
                uda, inside = shuffle_and_cut(inside, int(len(inside) * uda_holdout_fraction), seed)
                if len(uda):
                    self.uda_splits.append(self._all_copies(env, uda))
            self.in_splits.append(self._all_copies(env, inside))
            self.out_splits.append(self._all_copies(env, out))

    def _all_copies(self, env: int, sources: np.ndarray) -> Split:
        copies = self.dataset[env].copies
        return Split(env, (sources * copies + np.arange(copies)[:, None]).ravel())

    @property
    def training_splits(self) -> list[Split]:
        return [self.in_splits[env] for env in self.train_envs]

    @property
    def validation_splits(self) -> list[Split]:
        return [self.out_splits[env] for env in self.train_envs]

    def ids(self, splits: Sequence[Split]) -> np.ndarray:
        return np.concatenate([self.dataset[split.env].ids[split.items] for split in splits])

    def labels(self, split: Split) -> np.ndarray:
        return self.dataset[split.env].labels[split.items]
