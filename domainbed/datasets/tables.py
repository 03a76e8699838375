"""The rows of a table that someone saved as text or as an Excel workbook."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 100
# What Cyrillic, Japanese and other code pages give, when they are read as the Western one.
_GARBLED = re.compile(
    r"[^\x00-\x7f\xa0À-ÿŒœ§°±µ\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}]"  # an odd symbol
    r"|^\N{RIGHT SINGLE QUOTATION MARK}"
    r"|[^\x00-\x7f]{3}|^[^\x00-\x7f]+$"  # accented letters only
)
_LOOKS_LIKE_A_PATH = re.compile(r"[/\\]|\.\w{2,5}$")

Lines = Iterator[tuple[int, list[str]]]  # each row's line number and cells


class Table(NamedTuple):
    header: list[str]
    rows: Lines
    is_unicode: bool = True  # otherwise its encoding is taken to be Excel's Western one

    def is_garbled(self, cell: str) -> bool:
        return not self.is_unicode and bool(_GARBLED.search(cell))


def read_table(path: Path, columns: Sequence[str]) -> Table:
    """The table under the header that has `columns`. The first of them holds paths."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise ValueError("this format is not read; save it as .xlsx or .csv")
    if zipfile.is_zipfile(path):
        return _from_workbook(path, columns)
    content = path.read_bytes()
    try:
        return _from_text(content.decode(json.detect_encoding(content)), columns)  # UTF-8, 16 or 32
    except UnicodeDecodeError:
        return _from_text(content.decode("cp1252", "replace"), columns)._replace(is_unicode=False)


def _below_header(lines: Lines, columns: Sequence[str]) -> Table | None:
    for _, cells in islice(lines, _LINES_BEFORE_HEADER):
        if {cell.casefold() for cell in cells}.issuperset(columns):
            return Table(cells, lines)
    return None


def _no_header(columns: Sequence[str]) -> ValueError:
    names = f"{', '.join(columns[:-1])} and {columns[-1]}"
    return ValueError(f"there is no header with the columns {names}")


def _from_text(text: str, columns: Sequence[str]) -> Table:
    for separator in _SEPARATORS:
        if _below_header(_split(text[:100_000], separator), columns):
            table = _below_header(_split(text, separator), columns)
            assert table is not None
            position = [name.casefold() for name in table.header].index(columns[0])
            is_row = partial(_is_row, separator, position, len(columns), len(table.header))
            return Table(table.header, _with_closed_quotes(table.rows, is_row))
    raise _no_header(columns)


def _split(text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error:  # a cell of more than 131,072 characters
        raise _unclosed_quote(line) from None


def _is_row(separator: str, path_position: int, least: int, most: int, text: str) -> bool:
    """`least` and `most` are the counts of cells that a row may have."""
    cells = text.split(separator)
    if len(cells) < max(least, path_position + 1):
        return False
    path = cells[path_position].strip(' "')
    is_bare_name = len(cells) == most and len(path.split()) == 1  # as a DICOM file's may be
    return is_bare_name or bool(_LOOKS_LIKE_A_PATH.search(path))


def _with_closed_quotes(rows: Lines, is_row: Callable[[str], bool]) -> Lines:
    """A remark may span lines, but one that holds whole rows has swallowed them."""
    for line, cells in rows:
        if any(is_row(inner) for cell in cells for inner in cell.splitlines()[1:]):
            raise _unclosed_quote(line)
        yield line, cells


def _unclosed_quote(line: int) -> ValueError:
    return ValueError(f'line {line} opens a quote (") that it does not close')


def _from_workbook(path: Path, columns: Sequence[str]) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"unpacked, it is larger than {MAX_BYTES // 10**6} MB")
        workbook = openpyxl.load_workbook(
            io.BytesIO(path.read_bytes()), read_only=True, data_only=True
        )
        tables = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs record them wrongly
            rows = (list(map(_cell_text, row)) for row in sheet.iter_rows(values_only=True))
            if table := _below_header(enumerate(rows, start=1), columns):
                tables[sheet.title] = Table(table.header, iter(list(table.rows)))
    except (KeyError, OSError, SyntaxError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a whole Excel workbook ({error})") from None
    if len(tables) > 1:
        raise ValueError(f"the sheets {', '.join(tables)} each have a table; keep one")
    if not tables:
        raise _no_header(columns)
    return next(iter(tables.values()))


def _cell_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()  # as Excel shows it, and saves it as text
    return "" if value is None else str(value).strip()
