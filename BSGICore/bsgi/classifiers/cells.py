"""What one row that is to be scored says: its numbers and its site."""

from collections.abc import Sequence

import numpy as np

from bsgi.classifiers.provenance import UNDEFINED
from bsgi.errors import InputError
from bsgi.learning.sites import FROM_HEADERS, site_headings, site_name
from bsgi.tables.cases import Case
from bsgi.tables.cells import decimal_marks, is_missing, name_key, readings


def row_site(case: Case, columns: Sequence[str], scanner: str = "") -> str:
    """From the columns that training used, or else from those with usual names. `scanner` is the header's."""
    if scanner and not case.text(FROM_HEADERS):
        case = Case(columns={**case.columns, FROM_HEADERS: scanner})
    named = site_name([case.text(column) for column in columns])
    return named or site_name([case.text(kind[0]) for kind in site_headings(list(case.columns)) if kind])


def row_numbers(case: Case, names: list[str]) -> dict[str, float]:
    """The row's values for those of `names` that it has."""
    cells = case.columns
    if any(name not in cells for name in names):
        by_key = {name_key(name): text for name, text in cells.items()}
        cells = {name: by_key[name_key(name)] for name in names if name_key(name) in by_key} | dict(cells)
    texts = {name: "" if cells[name] in UNDEFINED else cells[name] for name in names if name in cells}
    joined = "".join(texts.values())
    if "," not in joined and "_" not in joined:
        try:
            return {name: float(text or "nan") for name, text in texts.items()}
        except ValueError:
            pass  # words such as NA, which the slower way knows
    marks = decimal_marks(texts.values()) or ({".", ","} if "," in joined else {"."})
    numbers = {}
    for name, text in texts.items():
        found = readings(text)
        fitting = {found[mark] for mark in found.keys() & marks} or set(found.values())
        if len(fitting) != 1 and not is_missing(text):
            raise InputError(f"{case.where}, column {name!r}: {text!r} is not a number, or could be two.")
        numbers[name] = fitting.pop() if fitting else np.nan
    return numbers
