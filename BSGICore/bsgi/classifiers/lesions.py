"""The lesions to learn from: a feature table's usable rows and columns, with their labels."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bsgi.classifiers import screening
from bsgi.classifiers.copies import join_copies
from bsgi.classifiers.labels import Labels, columns_matching, read_labels
from bsgi.classifiers.provenance import NOT_MEASURED, UNDEFINED, table_settings
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.validation import Dataset
from bsgi.errors import InputError
from bsgi.features import FeatureSettings, is_feature
from bsgi.features.settings import SETTINGS_COLUMN
from bsgi.tables import UNLABELLED, Table, parse_label

MAX_ROWS = 20_000
MAX_FEATURES = 20_000


@dataclass(frozen=True, eq=False)
class Lesions:
    """Rows that have features and at least one label."""

    table: Table
    names: list[str]
    x: np.ndarray
    patients: list[str]
    groups: np.ndarray  # patients as numbers, joined where they share a near-copy
    labels: dict[str, np.ndarray]
    made_with: FeatureSettings | None
    set_aside: dict[str, str]  # the columns that are not features, each with the reason
    left_out: list[str]  # why labelled rows could not be used
    unlabelled: int
    unmatched: int  # of the unlabelled rows, those whose patient is not in the label sheet

    def rows_of(self, target: str) -> np.ndarray:
        return np.flatnonzero(self.labels[target] != UNLABELLED)

    def dataset(self, target: str) -> Dataset:
        rows = self.rows_of(target)
        return Dataset(target, self.names, self.x[rows], self.labels[target][rows].astype(int), self.groups[rows])


def read_lesions(table: Table, sheet: Path | None, settings: ClassifierSettings) -> Lesions:
    for count, limit, unit in ((len(table), MAX_ROWS, "rows"), (len(table.columns), MAX_FEATURES, "columns")):
        if count > limit:
            raise InputError(f"{table.source} has {count:,} {unit}, and a classifier is trained on up to {limit:,}.")
    labels = read_labels(table, sheet, settings)
    labelled = labels.labelled
    if not labelled.any():
        raise InputError(f"No row of {table.source} has a label for {', '.join(labels.by_target)}.")
    problems = {row: problem for row, problem in _unmeasured(table).items() if labelled[row]}
    rows = np.array([row for row in np.flatnonzero(labelled) if row not in problems], dtype=int)
    if not len(rows):
        raise InputError(f"No labelled row has features. The first: {next(iter(problems.values()))}")
    columns, set_aside = _feature_columns(table.take(rows), labels, rows, settings)
    x = np.column_stack(list(columns.values()))
    filled = np.isfinite(x).any(axis=1)
    problems |= {row: f"{table.source}, row {table.row_numbers[row]}: it has no features." for row in rows[~filled]}
    rows, x = rows[filled], x[filled]
    patients, used = [labels.patients[row] for row in rows], table.take(rows)
    return Lesions(
        table=used,
        names=list(columns),
        x=x,
        patients=patients,
        groups=join_copies(x, patients),
        labels={target: values[rows] for target, values in labels.by_target.items()},
        made_with=table_settings(used),
        set_aside=set_aside,
        left_out=[problems[row] for row in sorted(problems)],
        unlabelled=int((~labelled).sum()),
        unmatched=labels.unmatched,
    )


def _unmeasured(table: Table) -> dict[int, str]:
    """The rows that `bsgi features` could not measure, with its reasons."""
    if not {"status", "reason"} <= table.cells.keys():
        return {}
    outcomes = enumerate(zip(table.cells["status"], table.cells["reason"], strict=True))
    return {row: f"Row {table.row_numbers[row]}: {why}" for row, (status, why) in outcomes if status in NOT_MEASURED}


def _feature_columns(
    table: Table, labels: Labels, rows: np.ndarray, settings: ClassifierSettings
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The columns that may be features, and why each of the others may not."""
    kept, dropped = (_named(table, patterns) for patterns in (settings.keep, settings.drop))
    if barred := kept.intersection([labels.id_column, *labels.by_target]):
        raise InputError(f"{table.source}: column {min(barred)!r} is a target or the patient, and cannot be a feature.")
    patients = np.array(labels.patients)[rows]
    columns, set_aside = {}, {}
    for name in table.columns:
        objection = "dropped on request" if name in dropped else ""
        objection = objection or ("" if name in kept else _objection_to_column(table, name, labels))
        if not objection:
            columns[name] = _numbers(table, name)
            objection = "" if name in kept else screening.objection_to_values(name, columns[name], patients)
        if objection:
            set_aside[name] = objection
    numeric = [name for name in columns if name not in set_aside and name not in kept]
    if numeric:
        x = np.column_stack([columns[name] for name in numeric])
        outcomes = _other_labels(table, set_aside) | {name: each[rows] for name, each in labels.by_target.items()}
        for outcome, values in outcomes.items():
            set_aside |= {numeric[at]: why for at, why in screening.label_copies(x, values, outcome).items()}
    if not (features := {name: values for name, values in columns.items() if name not in set_aside}):
        reasons = "; ".join(f"{name}: {why}" for name, why in list(set_aside.items())[:8])
        raise InputError(
            f"{table.source} has neither features nor the columns 'image' and 'mask' ({reasons}). "
            "If one of these columns is a feature, name it with --keep."
        )
    return features, set_aside


def _named(table: Table, patterns: tuple[str, ...]) -> set[str]:
    return {name for pattern in patterns for name in columns_matching(table, pattern)}


def _objection_to_column(table: Table, name: str, labels: Labels) -> str:
    if name == labels.id_column:
        return "the patient"
    if name in labels.by_target:
        return "a target"
    if is_feature(name):
        return ""
    if SETTINGS_COLUMN in table.cells:  # so that the model can also score images
        return "not measured by the extractor"
    if not table.headings[name]:
        return "has no heading, like an index"
    if not table.holds_numbers(name):
        return "not numbers"
    return "in the label sheet" if name in labels.in_sheet else screening.objection_to_name(name, labels.by_target)


def _numbers(table: Table, name: str) -> np.ndarray:
    if not UNDEFINED.isdisjoint(texts := table.cells[name]):
        table = replace(table, cells={**table.cells, name: ["" if text in UNDEFINED else text for text in texts]})
    try:
        return table.numbers(name)
    except InputError as error:
        raise InputError(f"{error} To train without this column, use --drop.") from None


def _other_labels(table: Table, set_aside: dict[str, str]) -> dict[str, np.ndarray]:
    """Two-class columns that are not targets, such as PR when ER is predicted. Their copies are no features either."""
    found = {}
    for name in set_aside:
        if screening.names_a_label(name):
            parsed = {text: parse_label(text) for text in set(table.cells[name])}
            found[name] = np.array([UNLABELLED if parsed[text] is None else parsed[text] for text in table.cells[name]])
    return found
