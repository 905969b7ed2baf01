"""Writing tables that read back unchanged, and whose text no spreadsheet will run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bsgi.errors import InputError
from bsgi.files import whole_file, write_text
from bsgi.tables.cells import FORMULA, is_number
from bsgi.tables.reader import WORKBOOK_SUFFIXES

_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^0[0-9]')
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def write_table(path: str | Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write `rows` whole or not at all: as CSV, or as TSV or a workbook if the name ends in `.tsv` or `.xlsx`.

    `columns` come first, then other keys in order of appearance. None and NaN are empty cells, a list is joined with
    semicolons, and floats keep every digit.
    """
    path, rows = Path(path), list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    grid = [[_value(name) for name in names], *([_value(row.get(name)) for name in names] for row in rows)]
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        _write_workbook(path, grid)
    elif suffix in WORKBOOK_SUFFIXES:
        raise InputError(f"{path}: tables are written as .csv, .tsv or .xlsx.")
    else:
        delimiter = "\t" if suffix == ".tsv" else ","
        text = "".join(delimiter.join(map(_field, row)) + "\n" for row in grid)
        write_text(path, text if text.isascii() else "\ufeff" + text)  # without the mark, Excel garbles accents


def _value(value: Any) -> str | float | None:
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
    if FORMULA.match(value) and not is_number(value):
        value = "'" + value
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _write_workbook(path: Path, grid: list[list[str | float | None]]) -> None:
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
