"""What training and held-out domains have in common, and the record of where each file went."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from domainbed.core.errors import UserError
from domainbed.core.text import first_few
from domainbed.datasets.groups import ItemsByEnv, Members


@dataclass(frozen=True)
class Separation:
    usable: ItemsByEnv  # of every domain
    left_out: ItemsByEnv  # training items that are copies of held-out ones
    shared_groups: int  # in both a training and a held-out domain
    shared_copies: int  # held-out items that are still in a training domain

    def summary(self) -> dict[str, int]:
        return {
            "paired": self.shared_groups > 0,
            "held_out_copies": self.shared_copies,
            "copies_left_out": sum(map(len, self.left_out.values())),
        }

    def notes(self) -> list[str]:
        """Sentences that belong beside the run's scores."""
        notes = []
        if self.shared_groups:
            notes.append(
                f"Paired: {self.shared_groups} held-out group(s) are in a training domain too, "
                "so these scores are not those of new groups."
            )
        if self.shared_copies:
            notes.append(f"{self.shared_copies} held-out file(s) have a copy in a training domain.")
        if count := sum(map(len, self.left_out.values())):
            notes.append(f"{count} training file(s) were left out as copies of held-out ones.")
        return notes


def separate(
    domains: Sequence[Members], test_envs: Sequence[int], paired: bool, copies: str
) -> Separation:
    """Refuse what the held-out domains share with the others, unless the user has allowed it.

    `copies` is `refuse`, `drop` to leave them out of training, or `keep`.
    """
    held_out = [domains[env] for env in test_envs]
    held_out_paths = {
        content: path
        for members in held_out
        for content, path in zip(members.contents, members.paths, strict=True)
    }
    usable = {env: np.arange(len(members.paths)) for env, members in enumerate(domains)}
    training = {env: members for env, members in enumerate(domains) if env not in test_envs}
    left_out, pairs = {}, []
    for env, members in training.items():
        is_copy = np.array([content in held_out_paths for content in members.contents], bool)
        pairs += [
            f"{held_out_paths[members.contents[item]]} = {members.paths[item]}"
            for item in np.flatnonzero(is_copy).tolist()
        ]
        if copies == "drop":
            left_out[env], usable[env] = usable[env][is_copy], usable[env][~is_copy]
    if pairs and copies == "refuse":
        raise UserError(
            f"{len(pairs)} training file(s) are copies of held-out ones: {first_few(pairs)}. "
            "Pass --copies drop to leave them out of training"
        )

    trained_contents: set[Hashable] = set()
    trained_groups: dict[str, str] = {}
    for env, members in training.items():
        items = usable[env].tolist()
        trained_contents.update(members.contents[item] for item in items)
        trained_groups |= dict.fromkeys((members.group_keys[k] for k in items), members.domain)
    shared_groups = {
        key: f"{group} ({trained_groups[key]} and {members.domain})"
        for members in held_out
        for group, key in zip(members.groups, members.group_keys, strict=True)
        if key and key in trained_groups
    }
    if shared_groups and not paired:
        raise UserError(
            f"{len(shared_groups)} group(s) are in both a training and a held-out domain: "
            f"{first_few(list(shared_groups.values()))}. Pass --paired if that is intended; if "
            "they only share a name, make the domain part of it, or choose another --group_by"
        )
    shared_copies = sum(
        content in trained_contents for members in held_out for content in members.contents
    )
    return Separation(usable, left_out, len(shared_groups), shared_copies)


def split_rows(
    domains: Sequence[Members], splits: Mapping[str, Mapping[int, np.ndarray]]
) -> Iterator[dict[str, str]]:
    """The rows of splits.csv. A file in several of the named splits gets them joined by +."""
    names: dict[tuple[int, int], list[str]] = {}
    for name, items_by_env in splits.items():
        for env, items in items_by_env.items():
            for item in items.tolist():
                names.setdefault((env, item), []).append(name)
    for (env, item), found in sorted(names.items()):
        members = domains[env]
        yield {
            "path": members.paths[item],
            "domain": members.domain,
            "group": members.groups[item],
            "split": "+".join(found),
        }
