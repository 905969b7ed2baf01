"""An exam's four labels: from the cases table, from dated pathology results, or from boxes drawn on tumours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bsgi.core.identity import BOTH_SIDES
from bsgi.errors import InputError
from bsgi.learning.examples import TrainingSet
from bsgi.learning.labels import join_sheet, with_labels
from bsgi.learning.settings import RecipeSettings
from bsgi.mri.learning.preparation import CachedExam
from bsgi.mri.learning.recipes import MALIGNANT, OUTPUTS
from bsgi.tables import UNLABELLED, Table
from bsgi.tables.cases import Case, cases_of
from bsgi.tables.dates import dates, parse_date
from bsgi.tables.identity import identity_columns

PATHOLOGY_DAYS = 120
_DATE_COLUMNS = ("date", "pathology_date", "biopsy_date", "date_of_pathology", "date_of_biopsy")
BOX_COLUMNS = ("start_row", "end_row", "start_column", "end_column")

_Words = tuple[Sequence[str], Sequence[str]]  # for the positive class and for the negative one
# The labels of the exam that some rows name, in the order of `OUTPUTS`. NaN is unknown, and adds nothing to the loss.
Labeller = Callable[[Sequence[Case], CachedExam], np.ndarray]


def labeller(rows: TrainingSet, settings: RecipeSettings) -> tuple[TrainingSet, Labeller]:
    """Reads and checks the labels at once, so that a slip shows before any exam is read. `rows` gain their target."""
    table, sheet, named = rows.table, rows.sheet, (settings.positive, settings.negative)
    rows = replace(rows, targets=[settings.target or "label"])
    if sheet is not None and (sheet.find("start_column") or sheet.find(*_DATE_COLUMNS)):
        rows = replace(rows, joined=(joined := join_sheet(rows, sheet, settings, details=())))
        in_sheet = dict(zip(table.row_numbers, joined.matches, strict=True))
        find = (
            _from_boxes(sheet, in_sheet)
            if sheet.find("start_column")
            else _from_pathology(sheet, in_sheet, table, named)
        )
    elif sheet is None and any(map(table.find, OUTPUTS)):
        find = _from_breast_columns(table, named)
    else:
        find = _from_label_column(rows := with_labels(rows, settings))
    return rows, lambda cases, exam: np.where(
        np.repeat([side in exam.sides for side in "LR"], 2), find(cases, exam), math.nan
    )


def _unknown() -> np.ndarray:
    return np.full(len(OUTPUTS), math.nan)


def _merged(rows: Sequence[Case], each: Callable[[Case], np.ndarray]) -> np.ndarray:
    """A breast may have a row for each lesion, and has what any of them has."""
    return np.fmax.reduce([each(row) for row in rows])


def _from_breast_columns(table: Table, named: _Words) -> Labeller:
    columns = [
        table.labels(name, *named, both_classes=False) if table.find(name) else [UNLABELLED] * len(table)
        for name in OUTPUTS
    ]
    values = np.array(columns, float).T
    by_row = dict(zip(table.row_numbers, np.where(values == UNLABELLED, math.nan, values), strict=True))
    return lambda rows, _exam: _merged(rows, lambda row: by_row[row.row])


def _from_label_column(labelled: TrainingSet) -> Labeller:
    (target,) = labelled.targets
    label_of = {example.case.row: example.labels[target] for example in labelled.examples}

    def of_row(row: Case, exam: CachedExam) -> np.ndarray:
        labels, label, word = _unknown(), label_of[row.row], row.text(target).casefold()
        if label == UNLABELLED:
            return labels
        sides = [row.side] if row.side else exam.sides
        if label and len(sides) > 1 and row.identity.side != BOTH_SIDES:
            raise InputError(f"{row.where} is malignant, and both breasts are imaged. Say which in a `side` column.")
        for side in sides:
            labels[MALIGNANT[side]] = label
            labels[MALIGNANT[side] - 1] = {"normal": 0, "benign": 1 if len(sides) == 1 else math.nan}.get(
                word, math.nan
            )
        return labels

    return lambda rows, exam: _merged(rows, lambda row: of_row(row, exam))


def _from_pathology(sheet: Table, in_sheet: dict[int, list[int]], table: Table, named: _Words) -> Labeller:
    """A breast with no result within 120 days of the exam, before or after, is negative."""
    when = sheet.column(*_DATE_COLUMNS)
    result = sheet.column("result", "label", "pathology", "diagnosis")
    side_column = identity_columns(sheet).get("side") or sheet.column("side")
    results = []
    labels = sheet.labels(result, *named, both_classes=False).tolist()
    for index, (row, label, day) in enumerate(zip(cases_of(sheet, None), labels, dates(sheet, when), strict=True)):
        both = row.identity.side == BOTH_SIDES
        if label == UNLABELLED or not day or not (row.side or both):
            empty = result if label == UNLABELLED else side_column if day else when
            raise sheet.error(index, empty, "the cell is empty.")
        results.append((day, [MALIGNANT[side] - 1 + label for side in row.side or "LR"]))
    exam_date = identity_columns(table).get("date")
    examined = dict(zip(table.row_numbers, dates(table, exam_date), strict=True)) if exam_date else {}

    def of_exam(rows: Sequence[Case], exam: CachedExam) -> np.ndarray:
        if not (day := examined.get(rows[0].row) or parse_date(exam.date)):
            raise InputError(f"{rows[0].where}: the exam's files have no date. Give it in a `date` column.")
        found = np.zeros(len(OUTPUTS))
        for sampled, outputs in (results[index] for index in in_sheet[rows[0].row]):
            if abs((sampled - day).days) <= PATHOLOGY_DAYS:
                found[outputs] = 1
        return found

    return of_exam


def _from_boxes(sheet: Table, in_sheet: dict[int, list[int]]) -> Labeller:
    """The breast that holds a box's centre is malignant, and the other is not. Pixels count from 1."""
    edges = np.array([sheet.numbers(name) for name in BOX_COLUMNS]).T
    if np.isnan(edges).any():
        index, column = np.argwhere(np.isnan(edges))[0]
        raise sheet.error(index, sheet.column(BOX_COLUMNS[column]), "the cell is empty.")
    centres = edges.reshape(-1, 2, 2).mean(axis=2) - 1

    def of_exam(rows: Sequence[Case], exam: CachedExam) -> np.ndarray:
        labels = _unknown()
        if not (boxes := in_sheet[rows[0].row]):
            return labels
        if exam.leftward_mm is None or np.abs(exam.leftward_mm[1:]).max() < 0.1:
            raise InputError(
                f"{rows[0].where}: boxes count the pixels of the original axial DICOM of both breasts, which this exam "
                "is not. A converter may have flipped or cropped them, and left could become right."
            )
        sides = {"L" if np.dot(exam.leftward_mm, [1, *centre]) > 0 else "R" for centre in centres[boxes]}
        for side, output in MALIGNANT.items():
            labels[output] = side in sides
        return labels

    return of_exam
