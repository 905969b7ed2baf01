"""Each row's patient and labels, from the table itself or from a label sheet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from bsgi.classifiers.settings import RECEPTORS, ClassifierSettings
from bsgi.errors import InputError
from bsgi.tables import UNLABELLED, Table, parse_label, read_table
from bsgi.tables.identity import PATIENT_COLUMNS
from bsgi.tables.joining import join
from bsgi.tables.labels import value_key

ID_COLUMNS = (*PATIENT_COLUMNS, "patient_no", "patient_number", "participant", "pid", "mrn", "case_id", "case", "id")
# A sheet may tell a patient's lesions apart by any of these that the cases have too.
DETAIL_COLUMNS = ("side", "lesion", "lesion_id", "segment", "view")
UNDECIDED = ("equivocal", "borderline", "indeterminate", "inconclusive", "pending", "not done", "nd")


@dataclass(frozen=True, eq=False)
class Labels:
    patients: list[str]
    by_target: dict[str, np.ndarray]  # 1, 0 or UNLABELLED for each row
    id_column: str
    words: frozenset[str]  # what the targets' cells hold, as `value_key` spells it
    in_sheet: frozenset[str] = frozenset()  # the table's columns that the sheet has too
    unmatched: int = 0  # rows whose patient is not in the sheet

    @property
    def labelled(self) -> np.ndarray:
        return np.any([labels != UNLABELLED for labels in self.by_target.values()], axis=0)


def expected_columns(settings: ClassifierSettings) -> tuple[str, ...]:
    """What picks out the header row of a table or a label sheet."""
    return (*filter(None, [settings.patient]), *PATIENT_COLUMNS, "image", *(settings.targets or ("label", *RECEPTORS)))


def columns_matching(table: Table, pattern: str) -> list[str]:
    """The column of that name, or else all that it matches with `*` standing for any text."""
    wild = "*" in pattern and not table.find(pattern)
    matching = [name for name in table.columns if wild and fnmatchcase(name.casefold(), pattern.casefold())]
    return matching or [table.column(pattern)]


def read_labels(table: Table, sheet_path: Path | None, settings: ClassifierSettings) -> Labels:
    """The labels of `table`'s rows. They come from the sheet at `sheet_path` if there is one."""
    if not len(table):
        raise InputError(f"{table.source} has a header and no cases.")
    id_column = _id_column(table, settings.patient)
    patients = table.identifiers(id_column)
    if "" in patients:
        problem = "the cell is empty. Splits are by patient, so each row needs one."
        raise table.error(patients.index(""), id_column, problem)
    if sheet_path is None:
        targets = _targets(table, settings)
        by_target = {name: _parse(table, name, settings) for name in targets}
        return Labels(patients, by_target, id_column, label_words(table, targets, settings.positive, settings.negative))

    sheet = read_table(sheet_path, expect=expected_columns(settings))
    sheet_id_column = _id_column(sheet, settings.patient, table.headings[id_column])
    matches = join(table, sheet, id_column, sheet_id_column).matches
    sheet_rows = sorted({row for rows in matches for row in rows})
    targets, by_target = _targets(sheet, settings), {}
    for target in targets:
        parsed = dict(zip(sheet_rows, _parse(sheet.take(sheet_rows), target, settings).tolist(), strict=True))
        by_target[target] = np.array([_agreed(sheet, target, rows, parsed) for rows in matches], dtype=np.int8)
    is_own_sheet = sheet.cells.keys() >= table.cells.keys()  # a copy of the table with labels added
    shared = frozenset(name for name in table.columns if sheet.matches(name) and not is_own_sheet)
    words = label_words(sheet, targets, settings.positive, settings.negative)
    return Labels(patients, by_target, id_column, words, shared, unmatched=sum(not rows for rows in matches))


def _id_column(table: Table, chosen: str, *other_names: str) -> str:
    if chosen and not other_names:
        return table.column(chosen)
    if found := table.find(*filter(None, [chosen, *other_names]), *ID_COLUMNS):
        return found
    raise InputError(
        f"{table.source} has no column of patient IDs, and splits are by patient. Call it 'patient', or name it with "
        f"--patient. The columns begin {', '.join(table.columns[:6])}."
    )


def _targets(table: Table, settings: ClassifierSettings) -> list[str]:
    if settings.targets:
        return list(dict.fromkeys(map(table.column, settings.targets)))
    if label := table.find("label"):
        return [label]
    if receptors := [found for name in RECEPTORS if (found := table.find(name, f"{name} status"))]:
        return receptors
    raise InputError(
        f"{table.source} has no column 'label', 'ER', 'PR' or 'HER2'. "
        "Name the column to predict with --target, or give a label sheet with --labels."
    )


def label_words(table: Table, columns: list[str], positive: Sequence[str], negative: Sequence[str]) -> frozenset[str]:
    """What the columns hold. Naming a class by a word that is not there is a slip, which could swap the classes."""
    words = frozenset(value_key(text) for column in columns for text in set(table.cells[column]))
    for label, option, named in ((1, "--positive", positive), (0, "--negative", negative)):
        if named and not any(value_key(word) in words or parse_label(word) == label for word in named):
            raise InputError(f"{table.source}: {option} is {named[0]!r}, and no row of {', '.join(columns)} has that.")
    return words


def _parse(table: Table, column: str, settings: ClassifierSettings) -> np.ndarray:
    classed = (*settings.positive, *settings.negative)
    neither = set(map(value_key, (*settings.unlabelled, *UNDECIDED))) - set(map(value_key, classed))
    texts = ["" if value_key(text) in neither else text for text in table.cells[column]]
    decided = replace(table, cells={**table.cells, column: texts})
    try:
        return decided.labels(column, settings.positive, settings.negative, both_classes=False)
    except InputError as error:
        raise InputError(f"{error} The options are --positive, --negative and --unlabelled.") from None


def _agreed(sheet: Table, target: str, rows: list[int], parsed: dict[int, int]) -> int:
    known = {parsed[row]: row for row in rows if parsed[row] != UNLABELLED}
    if len(known) > 1:
        first, second = sorted(known.values())
        problem = (
            f"the label contradicts row {sheet.row_numbers[first]} of the same patient. If they are different lesions, "
            "give both tables a 'side' or 'lesion' column."
        )
        raise sheet.error(second, target, problem)
    return next(iter(known), UNLABELLED)
