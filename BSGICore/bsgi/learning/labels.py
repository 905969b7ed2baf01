"""Each row's patient and labels, from the table itself or from a label sheet."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from bsgi.errors import InputError, say_ignored
from bsgi.learning.classes import against_the_rest, classes_in
from bsgi.learning.examples import TrainingSet
from bsgi.learning.settings import RecipeSettings
from bsgi.models.card import class_target
from bsgi.tables import Table, parse_label
from bsgi.tables.cases import Case, cases_of
from bsgi.tables.identity import identify, patient_column, require_no_other_patients
from bsgi.tables.joining import DETAILS, Join, join
from bsgi.tables.labels import value_key
from bsgi.tables.markers import cut_off_of, rule_note

FILE_COLUMNS = ("image", "mask", "mask2", "pre", "post1", "post2")


def patient_cases(table: Table, settings: RecipeSettings) -> list[Case]:
    """The rows of a table, each of which must name its patient."""
    if not (column := patient_column(table, settings.patient)):
        raise InputError(
            f"{table.source} has no column of patient IDs, and splits are by patient. Call it 'patient', or name it "
            f"with --patient. The columns begin {', '.join(table.columns[:6])}."
        )
    if not settings.patient:
        require_no_other_patients(table, column)
    if any(map(table.find, FILE_COLUMNS)) or not len(table):
        cases = cases_of(table, None, patient=column)
    else:  # without images, a side may be any code that the label sheet shares
        rows = zip(identify(table, column), table.row_numbers, table.rows(), strict=True)
        cases = [Case(identity=identity, row=row, columns=cells, table=table.path) for identity, row, cells in rows]
    for index, case in enumerate(cases):
        if not case.patient:
            raise table.error(index, column, "the cell holds no ID. Splits are by patient, so each row needs one.")
    return cases


def join_sheet(rows: TrainingSet, sheet: Table, settings: RecipeSettings, details: Sequence[str] = DETAILS) -> Join:
    """An image's side and date may be in its header alone."""
    known = [example.data.identity for example in rows.examples]
    return join(rows.table, sheet, settings.patient, settings.labels_patient, known=known, details=details)


def with_labels(
    rows: TrainingSet,
    settings: RecipeSettings,
    usual: Sequence[str] = (),
    fewest_in_class: int = 0,
    targets: Sequence[str] = (),
) -> TrainingSet:
    """`usual` are the targets to look for if none is named and there is no column `label`.

    With `fewest_in_class`, any other target may have several classes of that many patients.
    """
    joined = None if rows.sheet is None else join_sheet(rows, rows.sheet, settings)
    if not joined and settings.unlisted != RecipeSettings.unlisted:
        say_ignored("unlisted", "it needs --labels")
    source = joined.sheet if joined else rows.table
    targets = targets or _targets(source, settings, usual)
    words = label_words(source, targets, settings.positive, settings.negative)
    classes, notes, parsed = dict(rows.classes), [], dict[str, np.ndarray]()
    for target in targets:
        decided = _decided(source, target, settings)
        is_usual = any(source.find(name, f"{name} status") == target for name in usual)
        is_usual |= bool(rule_note(target, source.cells[target], ())) or settings.unlisted == "negative"
        may_have_classes = fewest_in_class and not (is_usual or settings.positive or settings.negative)
        # The sheet is looked at by itself first: with two classes, the results of one breast need not agree.
        if may_have_classes and classes_in(decided.cells[target], range(len(decided)), fewest_in_class)[0]:
            found, rare = classes_in(_texts(decided, joined, target), rows.patients, fewest_in_class)
            classes |= {target: found} if found else {}
            notes += [f"{target}: under {fewest_in_class} patients have {name!r}, so it is left out." for name in rare]
        if target in classes:
            each = against_the_rest(_texts(decided, joined, target), classes[target])
            parsed |= {class_target(target, name): own for name, own in zip(classes[target], each, strict=True)}
        else:
            parsed[target] = _parsed(decided, joined, target, settings)
            notes.append(rule_note(target, source.cells[target], settings.positive))
    targets, columns = list(parsed), [labels.tolist() for labels in parsed.values()]
    examples = [
        replace(example, labels=dict(zip(targets, labels, strict=True)))
        for example, *labels in zip(rows.examples, *columns, strict=True)
    ]
    if (unlabelled := sum(not example.is_labelled for example in examples)) == len(examples):
        doubts = joined.doubt_note(columns[0]) if joined else ""
        raise InputError(f"No row of {rows.table.source} has a label for {', '.join(targets)}. {doubts}".strip())
    notes.append(joined.doubt_note(np.max(columns, axis=0).tolist()) if joined else "")
    notes.append(joined.unlisted_note if joined and settings.unlisted == "negative" else "")
    rows = replace(rows, examples=examples, targets=targets, joined=joined, unlabelled=unlabelled)
    return replace(rows, label_words=words, label_notes=notes, classes=classes)


def columns_matching(table: Table, pattern: str) -> list[str]:
    """The column of that name, or else all that it matches with `*` standing for any text."""
    wild = "*" in pattern and not table.find(pattern)
    matching = [name for name in table.columns if wild and fnmatchcase(name.casefold(), pattern.casefold())]
    return matching or [table.column(pattern)]


def label_words(
    table: Table, columns: Sequence[str], positive: Sequence[str], negative: Sequence[str]
) -> frozenset[str]:
    """What the columns hold. Naming a class by a word that is not there is a mistake, which could swap the classes."""
    words = frozenset(value_key(text) for column in columns for text in set(table.cells[column]))
    for label, option, named in ((1, "--positive", positive), (0, "--negative", negative)):
        is_cut_off = label and any(cut_off_of(column, table.cells[column], named) for column in columns)
        if (
            named
            and not is_cut_off
            and not any(value_key(word) in words or parse_label(word) == label for word in named)
        ):
            raise InputError(f"{table.source}: {option} is {named[0]!r}, and no row of {', '.join(columns)} has that.")
    return words


def _targets(table: Table, settings: RecipeSettings, usual: Sequence[str]) -> list[str]:
    if settings.named_targets:
        return list(dict.fromkeys(map(table.column, settings.named_targets)))
    if label := table.find("label"):
        return [label]
    if found := [column for name in usual if (column := table.find(name, f"{name} status"))]:
        return found
    raise InputError(
        f"{table.source} has no column {' or '.join(map(repr, ('label', *usual)))}. "
        "Name the column to predict with --target, or give a label sheet with --labels."
    )


def _decided(source: Table, column: str, settings: RecipeSettings) -> Table:
    """With blanks for the values that `--unlabelled` names."""
    neither = set(map(value_key, settings.unlabelled)) - set(map(value_key, (*settings.positive, *settings.negative)))
    blanks = {text for text in set(source.cells[column]) if value_key(text) in neither}
    return source.with_columns({column: ["" if text in blanks else text for text in source.cells[column]]})


def _texts(decided: Table, joined: Join | None, column: str) -> Sequence[str]:
    return replace(joined, sheet=decided).classes(column) if joined else decided.texts(column)


def _parsed(decided: Table, joined: Join | None, column: str, settings: RecipeSettings) -> np.ndarray:
    named = (settings.positive, settings.negative)
    if joined:
        return replace(joined, sheet=decided).labels(column, *named, settings.unlisted)
    return decided.labels(column, *named, both_classes=False)
