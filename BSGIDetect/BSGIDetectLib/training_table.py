"""Adding labelled views to a cases table. Runs in the job process, so it imports nothing of Slicer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core import value_checksum
from bsgi.errors import InputError
from bsgi.reading import View, read_view, write_nrrd
from bsgi.tables import CASE_COLUMNS, PATIENT_COLUMNS, Table, cases_of, held_table, write_table


@dataclass(frozen=True, eq=False)
class NewCase:
    view: View
    label: int
    masks: Sequence[np.ndarray]
    files: tuple[Path, ...]  # that the view was read from, if any


def add_cases(path: Path, cases: Sequence[NewCase]) -> int:
    """Add a row for each case, or bring its row up to date, and return the number of rows. Other cells are kept."""
    path = path.absolute()
    with held_table(path, CASE_COLUMNS) as table:
        rows, by_image = _existing_rows(table)
        for case in cases:
            image = _image_file(case, path)
            cells = {_heading(table, name): value for name, value in _cells(case, image, path).items()}
            if image.resolve() not in by_image:
                rows.append(by_image.setdefault(image.resolve(), {}))
            by_image[image.resolve()].update(cells)
        write_table(path, rows, table.columns if table else ())
    return len(rows)


def _existing_rows(table: Table | None) -> tuple[list[dict[str, Any]], dict[Path, dict[str, Any]]]:
    if table is None:
        return [], {}
    table.column("image")  # any other table is not ours to rewrite
    rows = table.rows()
    cases = cases_of(table, target=None) if rows else []
    return rows, {case.image.resolve(): row for case, row in zip(cases, rows, strict=True) if case.image}


def _heading(table: Table | None, name: str) -> str:
    return (table and table.find(*(PATIENT_COLUMNS if name == "patient" else [name]))) or name


def _cells(case: NewCase, image: Path, table: Path) -> dict[str, Any]:
    view = case.view
    cells = {"image": _cell_for(image, table), "patient": view.patient, "label": case.label}
    cells |= {name: value for name, value in (("side", view.side), ("view", view.view)) if value}
    if np.any(case.masks):
        mask = np.any(case.masks, axis=0)
        # Named by content, so that no earlier outline is overwritten.
        file = _own_file(case, table, f"mask-{value_checksum(np.flatnonzero(mask))[:8]}")
        write_nrrd(file, mask, view.geometry)
        cells["mask"] = _cell_for(file, table)
    elif not case.label:
        cells["mask"] = ""
    return cells


def _image_file(case: NewCase, table: Path) -> Path:
    """The view's own file, if reading it gives this view. Otherwise a copy, with the heads summed."""
    view = case.view
    with suppress(InputError, OSError):
        stored = read_view(case.files[0]) if len(case.files) == 1 else None
        if stored and stored.fingerprint == view.fingerprint and _same_place(stored, view):
            return case.files[0]
    copy = _own_file(case, table, "image")
    write_nrrd(copy, np.sum(view.heads, axis=0), view.geometry)
    return copy


def _same_place(first: View, second: View) -> bool:
    one, other = (np.hstack([value or [] for value in vars(view.geometry).values()]) for view in (first, second))
    return one.shape == other.shape and np.allclose(one, other)


def _own_file(case: NewCase, table: Path, what: str) -> Path:
    return table.with_name(f"{table.stem}-files") / f"{case.view.fingerprint[:16]}-{what}.nrrd"


def _cell_for(file: Path, table: Path) -> str:
    return (file.relative_to(table.parent) if file.is_relative_to(table.parent) else file).as_posix()
