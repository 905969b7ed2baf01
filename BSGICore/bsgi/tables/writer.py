"""Writing tables that read back unchanged, and whose text no spreadsheet will run."""

import codecs
import math
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from bsgi.core.files import whole_file
from bsgi.errors import InputError
from bsgi.tables.cells import FORMULA, is_number, name_key
from bsgi.tables.reader import WORKBOOK_SUFFIXES

_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^0[0-9]')
_PLAIN = re.compile(r"(?!-?0[0-9])-?[0-9]+(?:\.[0-9]+)?|[A-Za-z]*")  # most cells, which need no closer look
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_IN_MEMORY_BYTES = 2**22

Row = dict[str, Any]  # cells by column
Grid = Iterable[list[str | float | None]]


def write_table(path: str | Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write `rows` whole or not at all: as CSV, or as TSV or a workbook if the name ends in `.tsv` or `.xlsx`.

    `columns` come first, then other keys in order of appearance. None and NaN are empty cells, a list is joined with
    semicolons, and floats keep every digit.
    """
    rows = list(rows)
    stream_table(path, rows, list(dict.fromkeys([*columns, *(name for row in rows for name in row)])))


def stream_table(path: str | Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """As `write_table`, holding one row at a time. Only `columns` are written."""
    path = Path(path)
    grid = chain([list(map(_value, columns))], ([_value(row.get(name)) for name in columns] for row in rows))
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(path, grid)
    elif suffix in WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: tables are written as .csv, .tsv or .xlsx.")
    else:
        _write_text(path, grid, "\t" if suffix == ".tsv" else ",")


def kept_apart(given: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """The name for each of the user's columns beside those that we add: their own `score` is kept as `input_score`."""
    ours, theirs = set(map(name_key, added)), set(map(name_key, given))
    names = {}
    for name in given:
        names[name] = name
        while name_key(names[name]) in (ours if names[name] == name else ours | theirs):
            names[name] = f"input_{names[name]}"
    return names


def _write_text(path: Path, grid: Grid, delimiter: str) -> None:
    with whole_file(path) as scratch, scratch.open("wb") as stream, SpooledTemporaryFile(_IN_MEMORY_BYTES) as body:
        plain = True
        for row in grid:
            line = delimiter.join(map(_field, row)) + "\n"
            plain &= line.isascii()
            body.write(line.encode())
        stream.write(b"" if plain else codecs.BOM_UTF8)  # without the mark, Excel garbles accents
        body.seek(0)
        shutil.copyfileobj(body, stream)


def _value(value: Any) -> str | float | None:
    if isinstance(value, str) and value.isprintable():
        return str(value).strip()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    text = "; ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return _CONTROL.sub("\ufffd", text).strip()


def _field(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    if _PLAIN.fullmatch(value):
        return value
    if FORMULA.match(value) and not is_number(value):
        value = "'" + value
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _write_workbook(path: Path, grid: Grid) -> None:
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.active
    for number, row in enumerate(grid, 1):
        for column, value in enumerate(row, 1):
            cell = sheet.cell(number, column, value)
            if isinstance(value, str):
                if value.startswith("'") and FORMULA.match(value):
                    cell.value = "'" + value
                cell.data_type, cell.number_format = "s", "@"
    with whole_file(path) as scratch:
        workbook.save(scratch)
