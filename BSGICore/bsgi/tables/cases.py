"""A cases table: one row an image or lesion, with its patient and label."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bsgi.errors import InputError
from bsgi.tables.cells import is_missing, name_key
from bsgi.tables.labels import UNLABELLED, Words
from bsgi.tables.reader import read_table
from bsgi.tables.table import PATIENT_COLUMNS, Table

CASE_COLUMNS = ("image", "mask", *PATIENT_COLUMNS, "label", "side", "view", "pixel_mm")
_SIDES = {"l": "L", "left": "L", "r": "R", "right": "R", "b": "", "both": "", "bilateral": ""}


@dataclass(frozen=True)
class Case:
    """One row. What the row does not say is None or blank."""

    image: Path | None = None
    mask: Path | None = None
    patient: str = ""
    label: int | None = None
    side: str = ""  # L or R
    view: str = ""  # in capitals
    pixel_mm: float | None = None
    row: int = 0  # as a spreadsheet shows it
    columns: Mapping[str, str] = field(default_factory=dict)  # every cell, as text
    table: Path = Path()  # the file that the row is from

    @property
    def where(self) -> str:
        return f"{self.table}, row {self.row}"

    def text(self, column: str) -> str:
        """The cell under `column`, whatever its letter case; blank if there is no such column."""
        key = name_key(column)
        return self.columns.get(column) or next((t for name, t in self.columns.items() if name_key(name) == key), "")

    def path(self, column: str) -> Path | None:
        return _resolved(self.table, self.text(column))


def read_cases(path: str | Path, target: str | None = "label", positive: Words = None) -> list[Case]:
    """Read a cases table. The arguments are those of `cases_of`."""
    return cases_of(read_table(path, expect=(*CASE_COLUMNS, target or "label")), target, positive)


def cases_of(table: Table, target: str | None = "label", positive: Words = None) -> list[Case]:
    """The rows of `table`, with labels from its `target` column if it has one. With no target, labels are not read."""
    if not len(table):
        raise InputError(f"{table.source} has a header and no cases.")
    fields = {
        "image": [_resolved(table.path, text) for text in _optional(table, "image")],
        "mask": [_resolved(table.path, text) for text in _optional(table, "mask")],
        "patient": _patients(table),
        "label": _labels(table, target, positive),
        "side": sides_of(table),
        "view": [text.upper() for text in _optional(table, "view")],
        "pixel_mm": _pixel_sizes(table),
        "row": table.row_numbers,
        "columns": table.rows(),
    }
    rows: Any = zip(*fields.values(), strict=True)
    return [Case(**dict(zip(fields, row, strict=True)), table=table.path) for row in rows]


def _resolved(table: Path, text: str) -> Path | None:
    """Paths are relative to the table, and may have been typed on Windows."""
    return None if is_missing(text) else table.parent / text.strip('"').replace("\\", "/")


def _optional(table: Table, name: str) -> list[str]:
    return ["" if is_missing(text) else text for text in table.texts(name)] if table.find(name) else [""] * len(table)


def _patients(table: Table) -> list[str]:
    column = table.find(*PATIENT_COLUMNS)
    return [""] * len(table) if column is None else table.identifiers(column)


def _labels(table: Table, target: str | None, positive: Words) -> list[int | None]:
    if target is None or not table.find(target):
        return [None] * len(table)
    labels = table.labels(target, positive, both_classes=False).tolist()
    return [None if label == UNLABELLED else label for label in labels]


def sides_of(table: Table) -> list[str]:
    """L or R for each row, and blank for neither or both."""
    texts, sides = _optional(table, "side"), {"": ""}
    for index, text in enumerate(texts):
        if text in sides:
            continue
        if (side := _side(text)) is None:
            raise table.error(index, table.column("side"), f"{text!r} is not a side. Write L or R, or leave it empty.")
        sides[text] = side
    return [sides[text] for text in texts]


def _side(text: str) -> str | None:
    if text.casefold() in _SIDES:
        return _SIDES[text.casefold()]
    from bsgi.core.wording import only, sides_in

    return only(sides_in(text)) or None


def _pixel_sizes(table: Table) -> list[float | None]:
    if (column := table.find("pixel_mm")) is None:
        return [None] * len(table)
    sizes = table.numbers(column).tolist()
    for index, size in enumerate(sizes):
        if size <= 0:
            raise table.error(index, column, f"a pixel cannot be {size:g} mm wide. Leave it empty if it is not known.")
    return [None if math.isnan(size) else size for size in sizes]
