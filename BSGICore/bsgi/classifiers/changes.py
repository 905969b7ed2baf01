"""The changes in a run's `response.csv`, as a table of features with a row for each lesion."""

import re
from collections import defaultdict
from dataclasses import replace

from bsgi.tables import Table

_KEYS = ("patient", "side", "lesion_id", "modality")
_CHANGE = "_change_percent"
_OF_A_VISIT = re.compile(
    r"date|change|flags|flag_codes|study|visit(_number)?|days_since_baseline|views|report|page|model|caveat"
    r"|size_baseline_mm|.*_(exceeds_noise|change_percent(_ci95_.*)?)"
)


def is_change(column: str) -> bool:
    return column.startswith("visit") and column.endswith(_CHANGE)


def changes_by_lesion(table: Table) -> Table:
    """Each lesion of a patient's first visit, with its measures then and their change at each later visit.

    Visits are told apart by their names if all have one, so that a missed visit does not shift the later ones. Any
    other table is returned as it is.
    """
    if not {*_KEYS, "visit_number", f"size{_CHANGE}"} <= table.cells.keys():
        return table
    changes = [name for name in table.columns if name.endswith(_CHANGE)]
    visit = "visit" if all(table.cells.get("visit", [""])) else "visit_number"
    lesions: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    first_rows = {}
    for number, row in zip(table.row_numbers, table.rows(), strict=True):
        key = tuple(row[name] for name in _KEYS)
        if row["visit_number"] == "1":
            first_rows[key] = number
            # A label sheet's lesions are found by `diameter_mm`.
            at_first = {name: cell for name, cell in row.items() if not _OF_A_VISIT.fullmatch(name)}
            lesions[key] |= {"diameter_mm" if name == "size_mm" else name: cell for name, cell in at_first.items()}
        else:
            label = row[visit] if row[visit].isdecimal() else f"_{row[visit]}"
            lesions[key] |= {f"visit{label}_{name}": row[name] for name in changes}
    names = sorted(dict.fromkeys(name for key in first_rows for name in lesions[key]), key=is_change)
    cells = {name: [lesions[key].get(name, "") for key in first_rows] for name in names}
    return replace(table, cells=cells, row_numbers=list(first_rows.values()), headings={name: name for name in cells})
