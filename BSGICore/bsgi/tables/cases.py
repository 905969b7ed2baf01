"""A cases table: one row an image or lesion, with its patient and label."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bsgi.core.identity import BOTH_SIDES, Identity
from bsgi.errors import InputError
from bsgi.tables.cells import is_missing, name_key
from bsgi.tables.identity import NO_COLUMN, PATIENT_COLUMNS, identify, identity_columns, side_error
from bsgi.tables.labels import UNLABELLED, Words
from bsgi.tables.reader import TableSource, read_table
from bsgi.tables.table import Table

CASE_COLUMNS = ("image", "mask", *PATIENT_COLUMNS, "label", "side", "view", "pixel_mm")
SIMULATED_COLUMNS = ("simulated", "simulated_image")  # as `simulate` and `analyze` mark their rows
_BOX_NUMBERS = re.compile(r"[^\s,;()\[\]]+")
_INDEX = re.compile(r"([0-9]{1,9})(?:\.0*)?")


@dataclass(frozen=True)
class Case:
    """One row. What the row does not say is None or blank."""

    image: Path | None = None
    mask: Path | None = None
    identity: Identity = field(default_factory=Identity)
    label: int | None = None
    pixel_mm: float | None = None
    row: int = 0  # as a spreadsheet shows it
    columns: Mapping[str, str] = field(default_factory=dict)  # every cell, as text
    table: Path = Path()  # the file that the row is from

    @property
    def patient(self) -> str:
        return self.identity.patient

    @property
    def side(self) -> str:
        """L or R; blank for both or neither."""
        return "" if self.identity.side == BOTH_SIDES else self.identity.side

    @property
    def box(self) -> tuple[int, ...]:
        """Two opposite corners, each as column, row and perhaps slice, from 0. Empty if the row has no box."""
        if is_missing(text := self.text("box")):
            return ()
        indices = [_INDEX.fullmatch(number) for number in _BOX_NUMBERS.findall(text)]
        if len(indices) not in (4, 6) or not all(indices):
            raise InputError(
                f"{self.where}: the box {text!r} is not two corners in whole pixels from 0. "
                "Write `column row column row`, or `column row slice column row slice`."
            )
        return tuple(int(index[1]) for index in indices if index)

    @property
    def where(self) -> str:
        return f"{self.table}, row {self.row}"

    def text(self, column: str) -> str:
        """The cell under `column`, whatever its letter case; blank if there is no such column."""
        key = name_key(column)
        return self.columns.get(column) or next((t for name, t in self.columns.items() if name_key(name) == key), "")

    def path(self, column: str) -> Path | None:
        return _resolved(self.table, self.text(column))


def read_cases(path: TableSource, target: str | None = "label", positive: Words = None) -> list[Case]:
    """Read a cases table. The arguments are those of `cases_of`."""
    return cases_of(read_table(path, expect=(*CASE_COLUMNS, target or "label")), target, positive)


def cases_of(
    table: Table, target: str | None = "label", positive: Words = None, patient: str | None = None
) -> list[Case]:
    """The rows of `table`, with labels from its `target` column, if one is named and it has that.

    `patient` names the column of IDs, if it has an unusual heading.
    """
    if not len(table):
        raise InputError(f"{table.source} has a header and no cases.")
    fields = {
        "image": [_resolved(table.path, text) for text in _optional(table, "image")],
        "mask": [_resolved(table.path, text) for text in _optional(table, "mask")],
        "identity": _identities(table, patient),
        "label": _labels(table, target, positive),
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


def _identities(table: Table, patient: str | None) -> list[Identity]:
    patient = patient or table.find(*PATIENT_COLUMNS) or NO_COLUMN
    identities = identify(table, patient)
    for index, identity in enumerate(identities):
        if identity.side.isdecimal():
            raise side_error(table, index, identity_columns(table)["side"])
    return identities


def _labels(table: Table, target: str | None, positive: Words) -> list[int | None]:
    if target is None or not table.find(target):
        return [None] * len(table)
    labels = table.labels(target, positive, both_classes=False).tolist()
    return [None if label == UNLABELLED else label for label in labels]


def _pixel_sizes(table: Table) -> list[float | None]:
    if (column := table.find("pixel_mm")) is None:
        return [None] * len(table)
    sizes = table.numbers(column).tolist()
    for index, size in enumerate(sizes):
        if size <= 0:
            raise table.error(index, column, f"a pixel cannot be {size:g} mm wide. Leave it empty if it is not known.")
    return [None if math.isnan(size) else size for size in sizes]
