"""A table of the user's images, with the columns `path`, `label` and `domain`."""

import csv
import io
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from domainbed.core.errors import UserError
from domainbed.datasets.image_files import ImageFiles, Listing

MAX_BYTES = 500_000_000
_COLUMNS = ("path", "label", "domain")
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 100
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")


class Row(NamedTuple):
    path: str
    label: str
    domain: str
    line: int


class Manifest(ImageFiles):
    """The order of the rows does not matter: files are sorted, as those of a folder are."""

    @classmethod
    def names_by_domain(cls, root: str | Path) -> list[tuple[str, ...]]:
        return [(listing.name,) for listing in cls.list_files(root)]

    @classmethod
    def list_files(cls, root: str | Path) -> list[Listing]:
        manifest, by_domain = Path(root), defaultdict(list)
        for row in read_manifest(manifest):
            by_domain[row.domain].append(row)
        if len(by_domain) < 2:
            raise UserError(f"{manifest} needs images of two or more domains")
        listings = []
        for name, rows in sorted(by_domain.items()):
            rows.sort(key=lambda row: (row.label, os.path.split(row.path)))
            place = manifest.with_name(f"{manifest.name} {quote(name, safe=' ')}")
            files = [os.path.join(manifest.parent, row.path) for row in rows]
            listings.append(Listing(name, place, files, [row.label for row in rows]))
        return listings


def read_manifest(manifest: Path) -> list[Row]:
    if not manifest.is_file():
        raise UserError(f"a Manifest's --data_dir is a .csv file, and {manifest} is not a file")
    if manifest.stat().st_size > MAX_BYTES:
        raise UserError(f"{manifest} is larger than {MAX_BYTES // 10**6} MB")
    content = manifest.read_bytes()
    try:
        rows = list(_rows(content.decode(json.detect_encoding(content))))  # by its byte-order mark
        _refuse_repeated_files(rows)
        _refuse_two_spellings({row.label for row in rows})
        _refuse_two_spellings({row.domain for row in rows})
    except UnicodeDecodeError:
        raise UserError(f"{manifest} is not UTF-8 text; save it as CSV UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise UserError(f"{manifest}: {error}") from None
    return rows


def _cells(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """Its separator, its line and its names."""
    for separator in _SEPARATORS:
        for line, cells in islice(_cells(text[:100_000], separator), _LINES_BEFORE_HEADER):
            if set(names := [cell.casefold() for cell in cells]).issuperset(_COLUMNS):
                return separator, line, names
    raise ValueError("there is no header with the columns path, label and domain")


def _rows(text: str) -> Iterator[Row]:
    separator, header_line, names = _find_header(text)
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise ValueError(f"there are two columns called {repeated[0]}")
    positions = [names.index(name) for name in _COLUMNS]
    for line, cells in _cells(text, separator):
        if line <= header_line or not any(cells):
            continue
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header")
        values = [cells[position] if position < len(cells) else "" for position in positions]
        if "" in values:
            raise ValueError(f"line {line} has no {_COLUMNS[values.index('')]}")
        if _CONTROL_CHARACTER.search("".join(values)):
            raise ValueError(f"line {line} has a control character")
        if tuple(map(str.casefold, values)) != _COLUMNS:  # joined files repeat their header
            label, domain = (unicodedata.normalize("NFC", name) for name in values[1:])
            yield Row(os.path.normpath(values[0].replace("\\", "/")), label, domain, line)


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
