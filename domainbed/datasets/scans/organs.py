"""Which of a case's structures is which organ, and which organs a set of cases has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Any

from domainbed.core.errors import UserError
from domainbed.core.text import first_few
from domainbed.datasets.scans.organ_names import (
    LONE,
    is_helper,
    name_key,
    side,
    split_organs,
    target_kind,
    words,
)
from domainbed.datasets.scans.structures import Contents, Structure

Ids = dict[str, int]
Aliases = dict[str, list[str]]

_ANY_LESION = {"roi", "mask", "segment", "segmentation", "target", "tumor", "tumour", "lesion"}


def match_organs(
    contents: Contents, organs: Ids, aliases: Mapping[str, list[str]]
) -> list[int | None]:
    """For each organ, the index of its structure, or None."""
    matches = [_match(contents, name, organs, aliases.get(name, [])) for name in organs]
    for index, count in Counter(matches).items():
        if index is not None and count > 1:
            structure = contents.structures[index]
            raise ValueError(f"its structure {structure.name} answers to several of the organs")
        if index is not None and (structure := contents.structures[index]).fault:
            raise ValueError(f"for {structure.name}, {structure.fault}")
    return matches


def _match(contents: Contents, organ: str, organs: Ids, aliases: list[str]) -> int | None:
    """By the organ's name, else by its first alias that fits, else by its id."""
    structures = list(enumerate(contents.structures))
    for wanted in (organ, *aliases):
        if wanted == LONE and len(contents.drawn) == 1:
            return contents.structures.index(contents.drawn[0])
        exact = [index for index, one in structures if one.name == wanted]
        key = name_key(wanted)
        found = exact or [
            index for index, one in structures if one.name and name_key(one.name) == key
        ]
        if len(found) > 1:
            raise ValueError(f"it has {len(found)} structures named {wanted}; rename all but one")
        if found:
            return found[0]
    label = organs[organ]
    for index, structure in structures:
        is_unnamed = structure.name is None or organ == _unnamed(label)
        if is_unnamed and _label_in_use(structure, contents, list(organs.values())) == label:
            return index
    return None


def _unnamed(label: int) -> str:
    return f"organ {label}"


def _label_in_use(structure: Structure, contents: Contents, ids: list[int]) -> int | None:
    """A mask of only 0 and 255 means 0 and 1."""
    is_binary = len(contents.structures) == 1 and structure.label == 255 and not structure.name
    return 1 if is_binary and ids == [1] else structure.label


def choose_organs(
    cases: Sequence[Contents], given: Any, more_aliases: Aliases
) -> tuple[Ids, Aliases]:
    """The organs' ids and aliases, from the hyperparameter `organs` or else from the cases."""
    if given:
        organs, aliases = split_organs(given)
        aliases = more_aliases | aliases
        return organs, aliases | _aliases_by_id(cases, organs, aliases)
    if any(case.by_name for case in cases) and all(len(case.drawn) <= 1 for case in cases):
        return _lone_organ([structure for case in cases for structure in case.drawn])
    return _found_organs(cases), more_aliases


def _aliases_by_id(cases: Sequence[Contents], organs: Ids, aliases: Aliases) -> Aliases:
    """An organ whose name no file uses goes by its id, if all files call that id the same."""
    named = [one for case in cases for one in case.structures if one.name]
    in_files = {name_key(str(one.name)) for one in named}
    keys = {name: set(map(name_key, [name, *aliases.get(name, [])])) for name in organs}
    extra = {}
    for name, label in organs.items():
        others = {name_key(str(one.name)): str(one.name) for one in named if one.label == label}
        is_free = len(others) == 1 and not any(own & others.keys() for own in keys.values())
        if is_free and not keys[name] & in_files and name != _unnamed(label):
            extra[name] = [*aliases.get(name, []), *others.values()]
    return extra


def _lone_organ(structures: list[Structure]) -> tuple[Ids, Aliases]:
    names = Counter(structure.name for structure in structures if structure.name)
    if not names:
        return {}, {}
    organs = [name for name in names if not target_kind(name)]
    first_words = {word for name in organs for word in words(name)[:1]} - _ANY_LESION
    is_one_name = len(set(map(name_key, names))) == 1
    if not is_one_name and (len(first_words) > 1 or len(set(map(side, organs)) - {None}) > 1):
        raise UserError(
            f"each case has one structure, under different names: {first_few(list(names))}. List "
            """the organs in `organs`, or if all are one, give {"NAME": "*"}"""
        )
    name = names.most_common(1)[0][0]
    labels = {structure.label for structure in structures}
    return {name: (labels.pop() if len(labels) == 1 else None) or 1}, {name: [LONE]}


def _found_organs(cases: Sequence[Contents]) -> Ids:
    by_key: dict[str, list[Structure]] = defaultdict(list)
    plain_ids = set()
    for case in cases:
        for structure in case.drawn:
            if structure.name is None:
                plain_ids.add(_label_in_use(structure, case, [1]) or 1)
            elif not (case.by_name and is_helper(structure.name, structure.kind)):
                by_key[name_key(structure.name)].append(structure)
    named = {str(same[0].name): same for same in by_key.values()}

    labels = {name: {structure.label or 0 for structure in same} for name, same in named.items()}
    names_by_id = {min(own): name for name, own in labels.items() if len(own) == 1 and min(own)}
    if len(names_by_id) == len(named):  # each name has one id of its own
        ids = sorted(plain_ids | names_by_id.keys())
        return {names_by_id.get(label, _unnamed(label)): label for label in ids}
    if plain_ids:
        raise UserError(
            f"some masks hold ids and others names ({first_few(list(named))}); say in `organs` "
            'which id each name has, as in {"bladder": 1}'
        )
    # Later organs win where contours overlap, so a small one is not lost within a large one.
    by_size = sorted(named, key=lambda name: -median(one.voxels for one in named[name]))
    return {name: label for label, name in enumerate(by_size, start=1)}


def describe_structures(cases: Iterable[Contents]) -> str:
    found = {str(one.name or one.label): None for case in cases for one in case.drawn}
    return first_few(list(found), 30) or "nothing"
