"""DomainBed's protocol: each domain's in, out and uda splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from domainbed.datasets.base import MultipleDomainDataset
from domainbed.datasets.groups import NO_GROUPS, ItemsByEnv, cut
from domainbed.datasets.leaks import separate, split_rows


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


def _as_splits(items_by_env: ItemsByEnv) -> list[Split]:
    return [Split(env, items_by_env[env]) for env in sorted(items_by_env)]


class SplitDataset:
    """A dataset as one trial divides it."""

    def __init__(
        self,
        dataset: MultipleDomainDataset,
        test_envs: Sequence[int],
        trial_seed: int = 0,
        holdout_fraction: float = 0.2,
        uda_holdout_fraction: float = 0,
        *,
        group_by: str | None = NO_GROUPS,
        paired: bool = False,
        copies: str = "keep",
    ) -> None:
        """The defaults are DomainBed's, which knows of neither groups nor copies."""
        self.dataset, self.trial_seed = dataset, trial_seed
        self.test_envs = list(test_envs)
        self.train_envs = [env for env in range(len(dataset)) if env not in test_envs]
        if copies == "refuse" and not dataset.HAS_OWN_FILES:
            copies = "keep"
        self.members = dataset.members(group_by)
        self.separation = separate(self.members, self.test_envs, paired, copies)

        divide = partial(cut, self.members, trial_seed=trial_seed, join_copies=copies != "keep")
        usable = self.separation.usable
        validation, training = divide({k: usable[k] for k in self.train_envs}, holdout_fraction)
        oracle, rest = divide({k: usable[k] for k in sorted(self.test_envs)}, holdout_fraction)
        adaptation, test = divide(rest, uda_holdout_fraction)
        self.by_name = {
            "train": training,
            "validation": validation,
            "test": test,
            "oracle_validation": oracle,
            "adaptation": adaptation,
            "left_out": self.separation.left_out,
        }
        self.in_splits = _as_splits(training | test)
        self.out_splits = _as_splits(validation | oracle)
        self.uda_splits = [split for split in _as_splits(adaptation) if len(split)]

    def notes(self) -> list[str]:
        """What belongs beside the scores."""
        return self.separation.notes()

    def rows(self) -> Iterator[dict[str, str]]:
        """Those of splits.csv."""
        return split_rows(self.members, self.by_name)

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
