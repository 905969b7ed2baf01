"""From a file to rows of text, within the size limits."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import charset_normalizer

from bsgi.errors import InputError

MAX_BYTES = 256 * 2**20
MAX_UNPACKED_BYTES = 1024 * 2**20
MAX_CELLS = 30_000_000
HEAD_ROWS = 60  # the header and the delimiter are found from this many rows
# Those that spreadsheets write. Some rarer ones would read an accent and the delimiter after it as one letter.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", *(f"cp{page}" for page in (932, 936, 949, 950, *range(1250, 1258)))]
_ANY_TEXT = 100.0  # no reading is too unlike prose
_DELIMITERS = "\t;|,"  # a comma comes last, since it may be a decimal mark
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]*(?<!/)>')

Grid = Iterator[Sequence[str]]
Merges = Sequence[tuple[tuple[int, int], tuple[int, int]]]  # the first and last row and column of each, from 0


def require_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{path} has {size:,} {unit}, and the limit is {limit:,}. Split it or drop unused columns.")


def text_grid(path: Path) -> tuple[Grid, str]:
    """The rows of a delimited file, and its delimiter."""
    # The library ranks readings by how much they look like prose, which a table does not, so valid UTF-8 comes first.
    readings = charset_normalizer.from_path(path, threshold=_ANY_TEXT, cp_isolation=_ENCODINGS)
    text = str(max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset, default="\0"))
    if "\0" in text:
        raise InputError(f"{path} is not a text table. Save it as 'CSV UTF-8' or as an .xlsx workbook.")
    stream = io.StringIO(text, newline=None)
    head = list(islice((line for line in stream if line.strip()), HEAD_ROWS))
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(head, candidate))
    require_size(path, text.count(delimiter) + max(text.count("\n"), text.count("\r")), MAX_CELLS, "cells")
    stream.seek(0)
    return _records(path, stream, delimiter), delimiter


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """The longest run of rows that `delimiter` splits, and how many rows it splits into the same number of cells."""
    if delimiter not in "".join(lines):
        return 0, delimiter == ","
    try:
        widths = list(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:
        return 0, 0
    runs = [len(list(run)) for split, run in groupby(widths, lambda width: width > 1) if split]
    if not runs:
        return 0, delimiter == ","
    return max(runs), max(Counter(width for width in widths if width > 1).values())


def _records(path: Path, stream: io.StringIO, delimiter: str) -> Grid:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from reader
    except csv.Error as error:
        raise InputError(
            f"{path}, at or before line {reader.line_num}: a quotation mark is misplaced or never closed ({error})."
        ) from error


def workbook_grids(path: Path) -> Iterator[tuple[str, Grid, Merges]]:
    """The name, rows and merged cells of each visible sheet."""
    try:
        import python_calamine as calamine
    except ImportError as error:
        raise InputError(f"{path}: reading a workbook needs python-calamine. Install it, or save as CSV.") from error
    try:
        _require_workbook_size(path)
        with path.open("rb") as stream:  # by content, since .xls files are often .xlsx files renamed
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        for sheet in workbook.sheets_metadata:
            if sheet.visible == calamine.SheetVisibleEnum.Visible:
                loaded = workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
                rows, merges = loaded.to_python(skip_empty_area=False), []
                with suppress(calamine.MergedCellsNotSupported):
                    merges = loaded.merged_cell_ranges
                yield sheet.name, (list(map(cell_text, row)) for row in rows), merges
    except InputError:
        raise
    except Exception as error:  # the zip, zlib and workbook readers each have errors of their own
        raise InputError(f"{path} is damaged, has a password or is not a workbook: {error}") from error


def _require_workbook_size(path: Path) -> None:
    """A sheet is loaded as one rectangle, so a stray cell in its far corner would take all the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        require_size(path, sum(part.file_size for part in archive.infolist()), MAX_UNPACKED_BYTES, "bytes unpacked")
        for name in archive.namelist():
            if name.startswith("xl/worksheets/") and (cells := _FILLED_CELL.findall(archive.read(name))):
                letters = max({column for column, _ in cells}, key=lambda column: (len(column), column))
                width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
                corner = f"cells up to column {letters.decode()} and row {cells[-1][1].decode()}"
                require_size(path, width * int(cells[-1][1]), MAX_CELLS, corner)


def cell_text(value: Any) -> str:
    """A value from a workbook or a data frame, as a text file would hold it."""
    if value is None or str(value) in ("nan", "NaT", "<NA>"):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
