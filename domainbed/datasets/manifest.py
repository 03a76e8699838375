"""A table of the user's images, with the columns `path`, `label` and `domain`."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from domainbed.core.errors import UserError
from domainbed.datasets.image_files import ImageFiles, Listing
from domainbed.datasets.tables import Table, read_table

_COLUMNS = ("path", "label", "domain")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


class Row(NamedTuple):
    path: str
    label: str
    domain: str
    line: int
    others: dict[str, str]  # by their columns' names


class Manifest(ImageFiles):
    """The order of the rows does not matter: files are sorted, as those of a folder are."""

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(listing.name,) for listing in cls.list_files(root)]

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        if len(listings := list_manifest(Path(root))) < 2:
            raise UserError(f"{root} needs images of two or more domains")
        return listings


def list_manifest(manifest: Path, needs_domains: bool = True) -> list[Listing]:
    """Without a column of domains, the one domain is named after the file."""
    by_domain, names_in = defaultdict(list), cache(_names_by_spelling)
    for row in _read_rows(manifest, _COLUMNS if needs_domains else _COLUMNS[:2]):
        by_domain[row.domain or manifest.stem].append(row)
    listings = []
    for name, rows in sorted(by_domain.items()):
        rows.sort(key=lambda row: (row.label, os.path.split(row.path)))
        place = manifest.with_name(f"{manifest.name} {quote(name, safe=' ')}")
        files = [_on_disk(os.path.join(manifest.parent, row.path), names_in) for row in rows]
        columns = {column: [row.others[column] for row in rows] for column in rows[0].others}
        listings.append(Listing(name, place, files, [row.label for row in rows], columns))
    return listings


def _read_rows(manifest: Path, required: Sequence[str]) -> list[Row]:
    if not manifest.is_file():
        raise UserError(f"a manifest is a .csv or .xlsx file, and {manifest} is not a file")
    try:
        rows = list(_rows(read_table(manifest, required)))
        _refuse_repeated_files(rows)
        _refuse_two_spellings({row.label for row in rows})
        _refuse_two_spellings({row.domain for row in rows})
    except ValueError as error:
        raise UserError(f"{manifest}: {error}") from None
    return rows


def _rows(table: Table) -> Iterator[Row]:
    names = [name.casefold() for name in table.header]
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise ValueError(f"there are two columns called {repeated[0]}")
    own = {name: names.index(name) for name in _COLUMNS if name in names}
    others = {name: k for k, name in enumerate(table.header) if name and k not in own.values()}
    for line, cells in table.rows:
        if not any(cells):
            continue
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header")
        cells += [""] * (len(names) - len(cells))
        values = {name: cells[position] for name, position in own.items()}
        if empty := [name for name, value in values.items() if not value]:
            raise ValueError(f"line {line} has no {empty[0]}")
        if _CONTROL_CHARACTER.search("".join(values.values())):
            raise ValueError(f"line {line} has a control character, or a quote that is not closed")
        if garbled := list(filter(table.is_garbled, values.values())):
            raise ValueError(
                f"line {line} has {garbled[0]!r}, so the file's encoding is not known; save it as "
                "CSV UTF-8 or .xlsx"
            )
        if all(value.casefold().lstrip("\ufeff") == name for name, value in values.items()):
            continue  # joined files repeat their header
        yield Row(
            os.path.normpath(values["path"].replace("\\", "/")),
            _composed(values["label"]),
            _composed(values.get("domain", "")),
            line,
            {name: cells[position] for name, position in others.items()},
        )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _names_by_spelling(folder: str) -> dict[str, str]:
    return {_composed(name): name for name in os.listdir(folder)} if os.path.isdir(folder) else {}


def _on_disk(path: str, names_in: Callable[[str], dict[str, str]]) -> str:
    """macOS spells accents in two code points and other systems in one, and they look the same."""
    if path.isascii() or os.path.lexists(path):
        return path
    parent, name = os.path.split(path)
    parent = _on_disk(parent, names_in)
    return os.path.join(parent, names_in(parent or ".").get(_composed(name), name))


def _refuse_repeated_files(rows: Iterable[Row]) -> None:
    """One image could otherwise be trained on and scored."""
    first_lines: dict[str, int] = {}
    for row in rows:
        if (first := first_lines.setdefault(row.path, row.line)) != row.line:
            raise ValueError(f"lines {first} and {row.line} both list {row.path}")


def _meaning(name: str) -> str | float:
    """Equal for names that would split one class in two: Cat and cat, or 1 and 1.0."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
    try:
        return float(plain)
    except ValueError:
        return plain


def _refuse_two_spellings(names: Iterable[str]) -> None:
    spellings: dict[str | float, str] = {}
    for name in sorted(names):
        if (other := spellings.setdefault(_meaning(name), name)) != name:
            raise ValueError(
                f"are {other!r} and {name!r} the same? Spell them alike, or rename one"
            )
