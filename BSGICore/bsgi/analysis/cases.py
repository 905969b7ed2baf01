"""Inputs as a cases table: a run's `cases.csv`, and the table that a folder stands for in `train` and `predict`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bsgi.classifiers.screening import is_personal, names_a_label
from bsgi.core.progress import Progress, silent
from bsgi.core.registry import MODALITIES
from bsgi.core.wording import sides_in
from bsgi.errors import InputError
from bsgi.learning.sites import site_headings
from bsgi.reading import Entry, find_inputs
from bsgi.reading.dce.exam import BY_USER
from bsgi.reading.dce.finding import exam_of_case
from bsgi.reading.dce.phases import ROLES
from bsgi.tables import Row, Table, TableSource, cases_of, name_key
from bsgi.tables.cells import is_missing
from bsgi.visits.results import identity_cells

if TYPE_CHECKING:
    from bsgi.analysis.store import StudyRecord

CASES_FILE = "cases.csv"
CASES_COLUMNS = ("image", "mask", "patient", "label", "side", "view", "lesion_id", "outline", "modality")
_KEYS = ("lesion_id", "side")  # by which a row of the user's table finds its outline
_LOCATING = ("image", "phases", "pixel_mm", *ROLES)
_USERS_OWN = ("given", "corrected")


def for_cases_table(entry: Entry) -> Entry:
    """The entry with only those cells of its rows that `cases.csv` passes on: its labels, and what names an exam.

    Other columns may hold names or birth dates, which no output may.
    """
    exam = _exam_cells(entry)
    rows = [{name: text for name, text in row.items() if _is_passed_on(name)} for row in entry.table_rows or [{}]]
    return replace(entry, table_rows=tuple(row | exam for row in rows))


def _is_passed_on(column: str) -> bool:
    return column in _KEYS or _is_of_the_scan(column) or (names_a_label(column) and not is_personal(column))


def _is_of_the_scan(column: str) -> bool:
    """Without its site, a model that is trained from the run could learn the site unnoticed."""
    return name_key(column) == "slicemm" or any(site_headings((column,)))


def _exam_cells(entry: Entry) -> dict[str, str]:
    if not (exam := entry.exam) or entry.problem:
        return {}
    sizes = {"pixel_mm": entry.case.text("pixel_mm")} if entry.case and entry.case.pixel_mm else {}
    files = [volume.path for volume in exam.choice.found]
    if len(set(files) - {None}) == len(ROLES):
        return (
            sizes
            | {"image": ""}
            | {role: str(file.absolute()) for role, file in zip(ROLES, files, strict=True) if file}
        )
    phases = {"phases": ",".join(volume.key for volume in exam.choice.found)} if exam.choice.basis == BY_USER else {}
    return sizes | phases | {"image": os.path.commonpath(entry.paths)}


def with_exam(entry: Entry) -> Entry:
    """A stored entry with its exam, which is found again by the cells that name it."""
    (case,) = cases_of(_as_table(Path(CASES_FILE), [{**entry.table_rows[0], "side": entry.side}]), target=None)
    return replace(entry, exam=replace(exam_of_case(case), source=entry.source))


def case_rows(record: "StudyRecord") -> Iterator[Row]:
    """A row for each outline, and one for each breast of an input that has none."""
    modality = MODALITIES[record.modality]
    for entry, view in zip(record.entries(), record.views, strict=True):
        if entry.problem or not entry.paths or view["status"] == "refused":
            continue
        own = _image_cells(entry) | {"modality": record.modality, "outline": view.get("outline")}
        lesions = [row for row in record.lesions if row["source"] == entry.source]
        # Only a detector's label follows from the outlines. The others need pathology.
        is_told = view.get("outline") in _USERS_OWN and modality.task == "detector"
        reviewed = int(bool(lesions)) if is_told else None
        sides = [row["side"] for row in record.breasts] if modality.is_large else []
        bare = [{"side": side} for side in sides or [entry.side] if all(row["side"] != side for row in lesions)]
        for each in (*lesions, *bare):
            cells = own | _labels(entry.table_rows, each, lesions, len(sides), modality.task)
            cells |= {name: each[name] for name in ("mask", "lesion_id", "side", "outline") if name in each}
            cells["label"] = reviewed if is_missing(cells.get("label") or "") else cells["label"]
            yield cells
        if len(entry.paths) == 2 and cells["image"] == str(entry.paths[0]):
            yield cells | {"image": str(entry.paths[1]), "mask": None, "lesion_id": None}  # the second head


def _image_cells(entry: Entry) -> Row:
    return {"image": str(entry.paths[0]), **entry.corrections, **identity_cells(entry.identity), "view": entry.view}


def _labels(rows: Sequence[Mapping[str, str]], outline: Row, lesions: Sequence[Row], sides: int, task: str) -> Row:
    """The cells of the user's table that are about this outline or breast. What may be another's is left blank."""
    own = [row for row in rows if row.get("lesion_id") and row["lesion_id"] == outline.get("lesion_id")]
    if not own and outline.get("outline") in ("given", "box"):
        own = [rows[outline["rank"] - 1]] if len(rows) == len(lesions) else list(rows)
    of_breast = own or [row for row in rows if sides < 2 or row.get("side") == outline["side"]]
    is_alone = sum(each["side"] == outline["side"] for each in lesions) < 2
    cells: Row = {}
    for name in dict.fromkeys(name for row in rows for name in row if name not in _KEYS):
        is_label = name_key(name) == "label"
        if name in _LOCATING or _is_of_the_scan(name) or sides_in(name):
            about = rows
        else:  # a sonogram's label is a mass's, and the others' is the whole image's or breast's
            about = of_breast if is_alone or (is_label and task != "ultrasound") else own
        texts = {row.get(name, "") for row in about}
        cells["label" if is_label else name] = texts.pop() if len(texts) == 1 else ""
    return cells


def cases_table(source: TableSource, progress: Progress = silent, jobs: int | None = 1) -> TableSource:
    """A table stays as it is. A folder stands for its `cases.csv` or, if it has none, for the images in it."""
    if not (isinstance(source, str | Path) and (folder := Path(source).absolute()).is_dir()):
        return source
    if (folder / CASES_FILE).is_file():
        return folder / CASES_FILE
    rows = []
    for entry in map(for_cases_table, find_inputs([folder], progress=progress, jobs=jobs)):
        cells = dict(entry.table_rows[0]) | _image_cells(entry) | _exam_cells(entry) if entry.paths else {}
        rows += [cells] if entry.exam else [cells | {"image": str(path)} for path in entry.paths]
    if not rows:
        raise InputError(f"{folder} holds neither a {CASES_FILE} nor images.")
    return _as_table(folder / CASES_FILE, rows)


def _as_table(path: Path, rows: Sequence[Row]) -> Table:
    names = dict.fromkeys(name for row in rows for name, cell in row.items() if cell and name != "lesion_id")
    columns = {name: [str(row.get(name) or "") for row in rows] for name in names}
    return Table(path, columns, range(2, len(rows) + 2), {name: name for name in columns}, ",")
