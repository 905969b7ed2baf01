"""The numbers of one row that is to be scored, however they are written."""

import numpy as np

from bsgi.classifiers.provenance import UNDEFINED
from bsgi.errors import InputError
from bsgi.tables.cases import Case
from bsgi.tables.cells import decimal_marks, is_missing, name_key, readings


def row_values(case: Case, names: list[str]) -> dict[str, float]:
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
            raise InputError(f"{case.where}, column {name!r}: {text!r} is not a number, or can be read in two ways.")
        numbers[name] = fitting.pop() if fitting else np.nan
    return numbers
