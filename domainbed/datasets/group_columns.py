"""Finding each file's group in the columns of a manifest, or else in its path."""

import re
from collections.abc import Mapping, Sequence

from domainbed.core.errors import UserError
from domainbed.datasets.groups import NO_GROUPS, group_key, groups_from_pattern

Columns = Mapping[str, Sequence[str]]

_PERSON_OR_SLIDE = "patient|participant|subject|case|slide"
_IDENTIFIER = "u?u?id|identifier|barcode|name|number|num|no|nr|code|key"
_GROUP_COLUMN = re.compile(
    rf"(id)?({_PERSON_OR_SLIDE}|group)s?({_IDENTIFIER})?"
    rf"|(pat|pt|subj)({_IDENTIFIER})"
    rf"|.*({_PERSON_OR_SLIDE})(submitter)?(u?u?id|identifier|barcode)"  # as anon_patient_id
)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def groups_of(
    paths: Sequence[Sequence[str]], columns: Sequence[Columns], group_by: str | None
) -> list[Sequence[str]]:
    """For each domain, from its files' relative paths and its other columns."""
    if name := _group_column(columns, group_by):
        for domain_paths, domain_columns in zip(paths, columns, strict=True):
            if "" in (groups := domain_columns[name]):
                raise UserError(
                    f"{domain_paths[groups.index('')]} has no {name}; fill it in, or pass "
                    f"--group_by {NO_GROUPS}"
                )
        return [domain_columns[name] for domain_columns in columns]
    try:
        return [groups_from_pattern(domain_paths, group_by) for domain_paths in paths]
    except UserError as error:
        if not columns[0]:
            raise
        raise UserError(f"{error}, and is none of the columns {', '.join(columns[0])}") from None


def _group_column(columns: Sequence[Columns], group_by: str | None) -> str | None:
    names = list(columns[0])
    if group_by == NO_GROUPS:
        return None
    if group_by is not None:
        is_pattern = re.search(r"[\\^$*+?\[]", group_by)
        alike = [name for name in names if _letters(name) == _letters(group_by) and not is_pattern]
        return group_by if group_by in names else next(iter(alike), None)

    found = {
        name: [group_key(cell) for domain in columns for cell in domain[name]]
        for name in names
        if _GROUP_COLUMN.fullmatch(_letters(name)) and any(any(domain[name]) for domain in columns)
    }
    for name, cells in found.items():
        if all(_nests(other, cells) for other in found.values()):
            return name
    if found:
        raise UserError(f"the columns {', '.join(found)} could each be the group; pass --group_by")
    return None


def _nests(inner: Sequence[str], outer: Sequence[str]) -> bool:
    """As slides do in patients: keeping the outer groups whole keeps the inner ones whole."""
    pairs = {pair for pair in zip(inner, outer, strict=True) if pair[0]}
    return len(pairs) == len({group for group, _ in pairs})
