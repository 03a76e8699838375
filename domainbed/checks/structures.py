"""Which structures the cases have, which they lack, and which names may mean one organ."""

import json
from collections import Counter, defaultdict
from difflib import SequenceMatcher

from domainbed.datasets.scans.organ_names import is_helper, name_key, side, words
from domainbed.datasets.scans.structures import Contents, Structure

Labelled = dict[str, dict[str, Contents]]  # by domain and case

_SIMILAR = 0.75


class _Index:
    """The cases that have each structure, under the first spelling of its name."""

    def __init__(self, labelled: Labelled) -> None:
        self.cases: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self.helpers: set[str] = set()
        self.named: set[str] = set()
        spellings: dict[str, str] = {}
        for domain, cases in labelled.items():
            for case, contents in cases.items():
                for structure in contents.drawn:
                    title = _title(structure)
                    title = spellings.setdefault(name_key(title), title)
                    self.cases[title].add((domain, case))
                    if contents.by_name and structure.name:
                        self.named.add(title)
                        if len(contents.drawn) > 1 and is_helper(title, structure.kind):
                            self.helpers.add(title)
        in_order = sorted(self.cases, key=lambda title: (_id_in(title), title.casefold()))
        self.organs = [title for title in in_order if title not in self.helpers]


def _title(structure: Structure) -> str:
    return structure.name or f"id {structure.label}"


def _id_in(title: str) -> int:
    number = title.removeprefix("id ")
    return int(number) if number.isdecimal() else 0


def structure_counts(labelled: Labelled) -> list[list[str]]:
    """Rows of the table, with a column for each domain."""
    index = _Index(labelled)
    rows = []
    for title in index.organs:
        counts = Counter(domain for domain, _ in index.cases[title])
        rows.append([f"masks with {title}", *(str(counts[domain]) for domain in labelled)])
    return rows


def structure_notes(labelled: Labelled) -> dict[str, list[str]]:
    index = _Index(labelled)
    by_name = {
        f"{domain}/{case}": contents.drawn
        for domain, cases in labelled.items()
        for case, contents in cases.items()
        if contents.by_name
    }
    notes = {
        "Structures of each case": [
            f"{case}: {', '.join(map(_title, drawn)) or 'none'}" for case, drawn in by_name.items()
        ],
        "Target volumes and helpers, used only if `organs` names them": sorted(index.helpers),
        "Structures that cannot be used": [
            f"{case}: {one.name}: {one.fault}"
            for case, drawn in by_name.items()
            for one in drawn
            if one.fault
        ],
        "Names that may mean one organ; if they do, pass this as --hparams": _suggestion(index),
    }
    if by_name and all(len(drawn) == 1 for drawn in by_name.values()):
        return notes  # a lone structure is used whatever its name, so nothing is missing
    return notes | _missing(labelled, index)


def _missing(labelled: Labelled, index: _Index) -> dict[str, list[str]]:
    from_cases, from_domains = [], []
    for domain, cases in labelled.items():
        for case, contents in cases.items():
            lacking = [title for title in index.organs if (domain, case) not in index.cases[title]]
            listed = {name_key(_title(structure)) for structure in contents.structures}
            unknown = [one for one in lacking if contents.by_name and name_key(one) not in listed]
            absent = [title for title in lacking if title not in unknown]
            for meaning, titles in (("unknown", unknown), ("absent", absent)):
                if titles:
                    from_cases.append(f"{domain}/{case}: {', '.join(titles)} ({meaning})")
        from_domains += [
            f"no mask of the domain {domain} holds {title}"
            for title in index.organs
            if cases and all(domain != other for other, _ in index.cases[title])
        ]
    return {
        "Cases that lack an organ (see missing_organs)": from_cases,
        "Missing classes": from_domains,
    }


def _suggestion(index: _Index) -> list[str]:
    """Names are joined if they are alike, and no case has both."""
    aliases: dict[str, list[str]] = {}
    cases: dict[str, set[tuple[str, str]]] = {}
    names = [title for title in index.organs if title in index.named]
    for name in sorted(names, key=lambda name: -len(index.cases[name])):
        own = index.cases[name]
        organ = next(
            (one for one in aliases if not cases[one] & own and _are_alike(one, name)), None
        )
        if organ is None:
            aliases[name], cases[name] = [], set(own)
        else:
            aliases[organ].append(name)
            cases[organ] |= own
    return [json.dumps({"organs": aliases}, ensure_ascii=False)] if any(aliases.values()) else []


def _are_alike(first: str, second: str) -> bool:
    if side(first) != side(second):
        return False
    one, other = ({word for word in words(name) if not side(word)} for name in (first, second))
    if one and other and (one <= other or other <= one):
        return True
    return SequenceMatcher(None, name_key(first), name_key(second)).ratio() >= _SIMILAR
