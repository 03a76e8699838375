"""Which cases train, validate, adapt and are scored."""

from collections.abc import Sequence

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash
from domainbed.datasets.scans.cases import Case
from domainbed.datasets.splits import shuffle_and_cut

CasesByEnv = dict[int, list[Case]]


class CaseSplits:
    def __init__(
        self,
        domains: Sequence[list[Case]],
        test_envs: Sequence[int],
        trial_seed: int,
        holdout_fraction: float,
        uda_holdout_fraction: float,
    ) -> None:
        """With no uda fraction, every target case adapts, and the labelled ones are scored too."""
        self.training: CasesByEnv = {}
        self.validation: CasesByEnv = {}
        self.adaptation: CasesByEnv = {}
        self.scored: CasesByEnv = {}
        for env, cases in enumerate(domains):
            seed = seed_hash(trial_seed, env)
            labelled = [case for case in cases if case.mask_path]
            unlabelled = [case for case in cases if not case.mask_path]
            if env not in test_envs:
                if unlabelled:
                    raise UserError(
                        f"the source image {unlabelled[0].image_path} has no mask; add one, or "
                        "name its domain in --test_envs"
                    )
                self.validation[env], self.training[env] = _cut(cases, holdout_fraction, seed)
            elif uda_holdout_fraction:
                set_aside, self.scored[env] = _cut(labelled, uda_holdout_fraction, seed)
                self.adaptation[env] = set_aside + unlabelled
            else:
                self.adaptation[env], self.scored[env] = cases, labelled
        self.validation, self.adaptation, self.scored = (
            {env: cases for env, cases in split.items() if cases}
            for split in (self.validation, self.adaptation, self.scored)
        )


def _cut(cases: list[Case], fraction: float, seed: int) -> tuple[list[Case], list[Case]]:
    first, rest = shuffle_and_cut(np.arange(len(cases)), int(len(cases) * fraction), seed)
    return [cases[index] for index in first], [cases[index] for index in rest]


def flatten(split: CasesByEnv) -> list[Case]:
    return [case for cases in split.values() for case in cases]
