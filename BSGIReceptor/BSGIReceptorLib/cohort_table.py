"""Adding labelled lesions to a cohort's feature table. Runs in the job process, so it imports nothing of Slicer."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.classifiers import table_settings
from bsgi.errors import InputError
from bsgi.features import SETTINGS_COLUMN, FeatureSettings, differences, settings_cell
from bsgi.reading import Geometry, write_nrrd
from bsgi.tables import Table, held_table, name_key, write_table
from BSGIReceptorLib.work import Outlined, Source, measure


def add_lesions(
    outlined: Outlined, source: Source, path: Path, about: Mapping[str, str], labels: Mapping[str, str]
) -> tuple[int, int]:
    """Add a row for each chosen segment, and return how many rows were new and how many the table now has.

    `about` is the patient, side and view. A segment of the same image and name has its row brought up to date.
    """
    image, measured = outlined.image, measure(outlined, source)
    if failed := [row.error for row in measured.rows if row.error]:
        raise InputError(f"Nothing was added. {failed[0]}")
    facts = {"modality": image.modality, "simulated": "yes" if image.simulated else "no"}
    ours = ("segment", "image", "mask", "status", "reason", "flags", SETTINGS_COLUMN, *about, *facts)
    taken = set(map(name_key, (*ours, *(measured.rows[0].features or ()))))
    if clashes := [name for name in labels if name_key(name) in taken]:
        raise InputError(f"A label cannot be called {clashes[0]!r}: the table uses that name.")
    with held_table(path, [SETTINGS_COLUMN]) as table:
        rows, columns = _existing_rows(table, measured.settings)
        before, spelling = len(rows), {name_key(name): name for name in columns}
        by_lesion = {(row.get("image"), row.get("segment")): row for row in rows}
        image_cell = _store(path, "image", image.pixels, image.geometry)
        for index, row in zip(outlined.chosen, measured.rows, strict=True):
            mask_cell = _store(path, "mask", outlined.segments[index].mask, image.geometry)
            cells: dict[str, Any] = {**about, "segment": row.segment, **labels, **facts}
            cells |= {"image": image_cell, "mask": mask_cell}
            cells.update(row.features or {})
            cells[SETTINGS_COLUMN] = settings_cell(measured.settings)
            if (image_cell, row.segment) not in by_lesion:
                rows.append(by_lesion.setdefault((image_cell, row.segment), {}))
            by_lesion[image_cell, row.segment] |= {spelling.get(name_key(key), key): cells[key] for key in cells}
        write_table(path, rows, columns)
    return len(rows) - before, len(rows)


def _existing_rows(table: Table | None, settings: FeatureSettings) -> tuple[list[dict[str, Any]], list[str]]:
    if table is None:
        return [], []
    path = table.path
    if not table.find(SETTINGS_COLUMN):
        raise InputError(f"{path} is not a table of features made by BSGI. Add to a new file.")
    if (earlier := table_settings(table)) and (changed := differences(earlier, settings)):
        raise InputError(f"{path} has features that were made in another way (now {changed}). Choose the same ones.")
    return table.rows(), table.columns


def _store(table: Path, what: str, array: np.ndarray, geometry: Geometry) -> str:
    """Keep a copy for the stability check, and return its cell. It is named by content, so none is overwritten."""
    digest = hashlib.sha256(repr((array.shape, geometry.spacing_mm)).encode() + array.tobytes()).hexdigest()
    cell = f"{table.stem}-files/{what}-{digest[:16]}.nrrd"
    write_nrrd(table.parent / cell, array, geometry)
    return cell
