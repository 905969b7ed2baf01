"""Reading a table from a file."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from bsgi.errors import InputError
from bsgi.tables import grids
from bsgi.tables.cells import is_number, unguarded
from bsgi.tables.header import find_header, is_footer
from bsgi.tables.table import DATA_FRAME, Table

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES


class DataFrame(Protocol):
    """A data frame of pandas or Polars."""

    @property
    def columns(self) -> Iterable[Any]: ...

    def __getitem__(self, column: Any, /) -> Any: ...


TableSource = str | Path | Table | DataFrame


def read_table(path: TableSource, expect: Collection[str] = (), sheet: str | None = None) -> Table:
    """Read a text file, a workbook or a data frame. Every cell is text until a column is asked for by type.

    `expect` names columns that the caller will look for. They need not exist: they pick out the header among title
    rows, and the sheet among a workbook's sheets.
    """
    if isinstance(path, Table):
        return path
    if not isinstance(path, str | PathLike):
        return _from_frame(path)
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a table." if path.is_dir() else f"{path} does not exist.")
    grids.require_size(path, path.stat().st_size, grids.MAX_BYTES, "bytes")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        table = _best_sheet(path, expect, sheet)
    else:
        grid, delimiter = grids.text_grid(path)
        table = _assemble(path, grid, expect, delimiter)
    if table is None:
        raise InputError(f"{path} is empty.")
    if all(map(is_number, table.headings.values())):
        raise InputError(f"{path} has no header: its first row holds only numbers. Add a row of column names.")
    return table


def _from_frame(frame: Any) -> Table:
    if any(getattr(getattr(frame, "index", None), "names", ())):  # pandas keeps IDs there after a `groupby`
        frame = frame.reset_index()
    cells = {str(name): [grids.cell_text(value).strip() for value in frame[name]] for name in frame.columns}
    if len(cells) < len(frame.columns):
        raise InputError("Two columns of the data frame have the same name. Rename one.")
    return Table(DATA_FRAME, cells, range(2, len(frame) + 2), {name: name for name in cells}, ",")


def _best_sheet(path: Path, expect: Collection[str], wanted: str | None) -> Table | None:
    """The named sheet, or else the one with the most expected columns."""
    names, tables = [], []
    for name, grid, merges in grids.workbook_grids(path):
        names.append(name)
        if wanted is not None and name.casefold() != wanted.casefold():
            continue
        table = _assemble(path, grid, expect, delimiter="", sheet=name, merges=merges)
        if wanted is not None:
            return table
        if table is not None:
            tables.append(table)
    if wanted is not None:
        raise InputError(f"{path} has no sheet {wanted!r}. Its sheets are {', '.join(names)}.")

    def fit(table: Table) -> tuple[int, bool]:
        return sum(bool(table.matches(name)) for name in expect), len(table) > 0 and len(table.columns) > 1

    best = max(tables, key=fit, default=None)
    others = [table for table in tables if table is not best and fit(table)[1]]
    if best is None or not others:
        return best
    # A few rows under other headings explain the columns, as in the Duke collection's workbook.
    alike = [t for t in others if t.columns == best.columns or (fit(t)[0] and 20 * len(t) > len(best))]
    if rivals := [table.sheet for table in alike if fit(table) == fit(best)]:
        raise InputError(
            f"{path}: which sheet is meant, {' or '.join(map(repr, (best.sheet, *rivals)))}? Put all the rows on one "
            "sheet, or hide the others. bsgi evaluate also takes --sheet."
        )
    unread = ", ".join(repr(table.sheet) for table in others)
    logging.getLogger("bsgi").warning("%s: the sheet %r was read, and not %s.", path, best.sheet, unread)
    return best


def _assemble(
    path: Path, grid: grids.Grid, expect: Collection[str], delimiter: str, sheet: str = "", merges: grids.Merges = ()
) -> Table | None:
    filled = ((number, row) for number, row in enumerate(grid, 1) if row and (row[0].strip() or "".join(row).strip()))
    head = list(islice(filled, grids.HEAD_ROWS))
    if not head:
        return None
    header = find_header([[cell.strip() for cell in row] for _, row in head], expect)
    header_row, width = head[header.position][1], len(header.names)
    flat: list[str] = []  # one list and not one a row, which would keep the garbage collector busy
    numbers = []
    for number, row in chain(head[header.position + 1 + header.has_legend :], filled):
        if len(row) != width:
            grids.require_size(path, len(flat) + width, grids.MAX_CELLS, "cells or more")
            row = _fitted(path, number, row, width)
        if row != header_row:  # tables pasted one below the other repeat it
            flat += row
            numbers.append(number)
    columns = {name: _cleaned(flat[at::width]) for at, name in enumerate(header.names)}
    _fill_merged(list(columns.values()), numbers, merges)
    if len(numbers) > 1 and is_footer(list(columns.values())):
        columns, numbers = {name: cells[:-1] for name, cells in columns.items()}, numbers[:-1]
    headings = {
        name: heading
        for name, heading in zip(header.names, header.headings, strict=True)
        if heading or any(columns[name])
    }
    return Table(path, {name: columns[name] for name in headings}, numbers, headings, delimiter, sheet)


def _fill_merged(columns: Sequence[list[str]], numbers: Sequence[int], merges: grids.Merges) -> None:
    """A cell that is merged down the rows, such as the ID of a patient with two lesions, holds for each of them."""
    for (top, column), (bottom, _) in merges:
        first, end = bisect_left(numbers, top + 1), bisect_right(numbers, bottom + 1)
        if column < len(columns) and first < end and numbers[first] == top + 1:
            columns[column][first:end] = [columns[column][first]] * (end - first)


def _fitted(path: Path, number: int, row: Sequence[str], width: int) -> list[str]:
    if "".join(row[width:]).strip():
        raise InputError(
            f"{path}, row {number} has {len(row)} cells, and the header has {width}. "
            "Put quotation marks around cells that hold the delimiter, such as numbers with decimal commas."
        )
    return [*row[:width], *[""] * (width - len(row))]


def _cleaned(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    return list(map(unguarded, cells)) if "'" in "".join(cells) else cells
