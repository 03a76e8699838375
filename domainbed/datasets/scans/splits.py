"""Which cases train, validate, adapt and are scored. No patient or copy crosses a split."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.seeds import seed_hash
from domainbed.core.text import first_few
from domainbed.datasets.groups import Cut, ItemsByEnv, Members, cut, find_units, groups_from_pattern
from domainbed.datasets.leaks import separate, split_rows
from domainbed.datasets.scans.cases import Case

CasesByEnv = dict[int, list[Case]]


class CaseSplits:
    def __init__(
        self,
        domains: Sequence[list[Case]],
        test_envs: Sequence[int],
        trial_seed: int,
        holdout_fraction: float,
        uda_holdout_fraction: float,
        *,
        group_by: str | None = None,
        paired: bool = False,
        copies: str = "refuse",
        folds: int | None = None,
        fold: int = 0,
    ) -> None:
        """With no uda fraction, every target case adapts, and the labelled ones are scored too."""
        if fold >= (folds or 1):
            raise UserError(f"--fold counts from 0, so --fold {fold} needs --folds above {fold}")
        self._domains, self._join_copies = domains, copies != "keep"
        assign_groups([case for cases in domains for case in cases], group_by)
        self.members = list(map(_members, domains))
        by_patient_id = group_by is None
        self.separation = separate(self.members, test_envs, paired or by_patient_id, copies)
        if self.separation.shared_groups and not paired:  # a pseudonym would not say which cases
            raise UserError(_shared_patients(domains, test_envs))
        usable = self.separation.usable
        sources = {env: items for env, items in usable.items() if env not in test_envs}
        targets = {env: items for env, items in usable.items() if env in test_envs}
        for case in flatten(self._cases(sources)):
            if not case.mask_path:
                raise UserError(
                    f"the source image {case.image_path} has no mask or structure set; add one, "
                    "or name its domain in --test_envs"
                )

        if folds:
            units = find_units(self.members, sources, self._join_copies)
            validation, training = _take_fold(sources, units, folds, fold, trial_seed)
        else:
            validation, training = self._cut(sources, holdout_fraction, trial_seed)
        adaptation, scored = targets, self._where(targets, lambda case: bool(case.mask_path))
        if uda_holdout_fraction:
            set_aside, scored = self._cut(scored, uda_holdout_fraction, trial_seed)
            unlabelled = self._where(targets, lambda case: not case.mask_path)
            both = {env: np.concatenate([set_aside[env], unlabelled[env]]) for env in targets}
            adaptation = self._unrelated(both, scored)
        self.training, self.validation = self._cases(training), self._cases(validation)
        self.adaptation, self.scored = self._cases(adaptation), self._cases(scored)

    def _cut(self, items: ItemsByEnv, fraction: float, trial_seed: int) -> Cut:
        return cut(self.members, items, fraction, trial_seed, self._join_copies)

    def _cases(self, items: ItemsByEnv) -> CasesByEnv:
        return {
            env: [self._domains[env][item] for item in own]
            for env, own in items.items()
            if len(own)
        }

    def _where(self, items: ItemsByEnv, holds: Callable[[Case], bool]) -> ItemsByEnv:
        return {
            env: np.array([item for item in own if holds(self._domains[env][item])], int)
            for env, own in items.items()
        }

    def _unrelated(self, items: ItemsByEnv, scored: ItemsByEnv) -> ItemsByEnv:
        """A scored patient's scans must not adapt, not even those without labels."""

        def keys(env: int, item: int) -> set[object]:
            members = self.members[env]
            content = members.contents[item] if self._join_copies else ""
            return {members.group_keys[item], content} - {""}

        taken = {key for env, own in scored.items() for item in own for key in keys(env, item)}
        return {
            env: np.array([item for item in own if not keys(env, item) & taken], int)
            for env, own in items.items()
        }

    def keep_sources(self, is_useful: Callable[[Case], bool]) -> None:
        """Leave the other cases out of training and validation."""
        for split in (self.training, self.validation):
            for env in list(split):
                split[env] = list(filter(is_useful, split[env]))
                if not split[env]:
                    del split[env]

    def rows(self, adapts: bool) -> Iterator[dict[str, str]]:
        """For splits.csv."""
        splits = {
            "train": self.training,
            "validation": self.validation,
            "adaptation": self.adaptation if adapts else {},
            "test": self.scored,
        }
        everything = {env: np.arange(len(cases)) for env, cases in enumerate(self._domains)}
        chosen = {name: set(flatten(split)) for name, split in splits.items()}
        chosen["left_out"] = {case for cases in self._domains for case in cases}.difference(
            *chosen.values()
        )
        items = {name: self._where(everything, own.__contains__) for name, own in chosen.items()}
        return split_rows(self.members, items)


def assign_groups(cases: Sequence[Case], group_by: str | None) -> None:
    """Without a pattern, a case's group is its DICOM patient, under a number as pseudonym."""
    if group_by is None:
        patients = [case.survey["patient"] for case in cases]
        in_order = enumerate(dict.fromkeys(filter(None, patients)), start=1)
        pseudonyms = {patient: f"patient-{number:03d}" for number, patient in in_order}
        groups = [pseudonyms.get(patient, "") for patient in patients]
    else:
        groups = groups_from_pattern(list(map(_path_in_data, cases)), group_by)
    for case, group in zip(cases, groups, strict=True):
        case.group = group


def _members(cases: Sequence[Case]) -> Members:
    return Members(
        cases[0].site.name if cases else "",
        [str(case.image_path) for case in cases],
        [case.group for case in cases],
        [case.survey["voxels_digest"] for case in cases],
    )


def _shared_patients(domains: Sequence[list[Case]], test_envs: Sequence[int]) -> str:
    held_out = {case.group: case for env in test_envs for case in domains[env] if case.group}
    pairs = {
        case.group: f"{case.image_path} and {held_out[case.group].image_path}"
        for env, cases in enumerate(domains)
        for case in cases
        if env not in test_envs and case.group in held_out
    }
    return (
        f"{len(pairs)} DICOM patient ID(s) are in both a training and a held-out domain: "
        f"{first_few(list(pairs.values()), 3)}. Pass --paired if that is intended; if different "
        "patients share an ID, name the groups with --group_by"
    )


def _path_in_data(case: Case) -> str:
    return Path(case.site.name, case.site.images.name, case.image_path.name).as_posix()


def _take_fold(items: ItemsByEnv, units: ItemsByEnv, folds: int, fold: int, seed: int) -> Cut:
    """Deal each domain's patients out in turn, so that one seed's folds validate each once."""
    fold_of_unit: dict[int, int] = {}
    for env, own in units.items():
        for unit in (
            np.random.RandomState(seed_hash(seed, env)).permutation(np.unique(own)).tolist()
        ):
            fold_of_unit.setdefault(unit, len(fold_of_unit) % folds)
    if (count := len(fold_of_unit)) < folds:
        raise UserError(f"{folds} folds need as many source patients, and there are {count}")
    result = Cut({}, {})
    for env, own in units.items():
        is_taken = np.array([fold_of_unit[unit] == fold for unit in own.tolist()], bool)
        result.taken[env], result.rest[env] = items[env][is_taken], items[env][~is_taken]
    return result


def flatten(split: CasesByEnv) -> list[Case]:
    return [case for cases in split.values() for case in cases]
