"""The lesions to learn from: a feature table's usable rows and columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bsgi.classifiers import exams, screening
from bsgi.classifiers.changes import is_change
from bsgi.classifiers.images import ImageSurvey, survey_images
from bsgi.classifiers.provenance import NOT_MEASURED, UNDEFINED, table_settings
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.errors import InputError
from bsgi.features import is_feature, preset_settings
from bsgi.features.settings import SETTINGS_COLUMN
from bsgi.learning.examples import Example, TrainingSet
from bsgi.learning.labels import columns_matching, patient_cases
from bsgi.learning.recipe import TrainingRun
from bsgi.tables import UNLABELLED, Table, parse_label, read_table
from bsgi.tables.cases import SIMULATED_COLUMNS
from bsgi.tables.identity import patient_column

MAX_ROWS = 20_000
MAX_FEATURES = 20_000


@dataclass(frozen=True)
class FeatureFacts:
    set_aside: dict[str, str]  # the columns that are not features, each with the reason
    survey: ImageSurvey
    card_input: dict[str, Any]


def measured(rows: TrainingSet, settings: ClassifierSettings, run: TrainingRun) -> TrainingSet:
    """A table of images with masks, or of DCE exams, as a table of features with a row for each lesion."""
    from bsgi.features.cases import extract_table, measure_table

    path, (jobs, scheduler) = run.scratch / "features.csv", vars(run.workers).values()
    if exams.names_exams(rows.table):
        preset = preset_settings(settings.preset)
        measure_table(rows.table, path, preset, exams.exam_rows, exams.SECONDS_AN_EXAM, run.workers, run.progress)
    else:
        extract_table(rows.table, path, settings.preset, jobs=jobs, scheduler=scheduler, progress=run.progress)
    # Its paths are those of the cases table, and so relative to that.
    table = replace(read_table(path, expect=rows.table.columns), path=rows.table.path)
    return replace(rows, table=table, examples=[Example(case, data=case) for case in patient_cases(table, settings)])


def with_features(rows: TrainingSet, settings: ClassifierSettings, run: TrainingRun) -> TrainingSet:
    """The examples that have a label and features, with their values."""
    table = rows.table
    for count, limit, unit in ((len(table), MAX_ROWS, "rows"), (len(table.columns), MAX_FEATURES, "columns")):
        if count > limit:
            raise InputError(f"{table.source} has {count:,} {unit}, and a classifier is trained on up to {limit:,}.")
    usable = []
    for number, example in enumerate(rows.examples):
        cells = example.case.columns
        if example.is_labelled and cells.get("status") in NOT_MEASURED and "reason" in cells:
            run.left_out.append(f"Row {example.case.row}: {cells['reason']}")
        elif example.is_labelled:
            usable.append(number)
    used = replace(rows, table=table.take(usable), examples=[rows.examples[number] for number in usable])
    if not usable:
        return used
    columns, set_aside = _feature_columns(used, settings)
    made_with, survey = table_settings(used.table), ImageSurvey()
    if exams.needs_exam(columns):
        survey = ImageSurvey(modality="MR")
    elif made_with and made_with.extractor == "bsgi":
        survey = survey_images([each.case for each in used.examples], list(columns), made_with, settings.seed, run)
    examples = []
    for example, values in zip(used.examples, np.column_stack(list(columns.values())), strict=True):
        if np.isfinite(values).any():
            marks = (parse_label(example.case.text(name)) for name in SIMULATED_COLUMNS)
            simulated = survey.simulated or 1 in marks
            case = replace(example.case, columns={"image": example.case.text("image")})  # the rest need not travel
            examples.append(Example(case, example.labels, values=values, simulated=simulated))
        else:
            run.left_out.append(f"Row {example.case.row}: it has no features.")
    stated = set(used.table.cells.get("modality", ())) - {""}
    card_input = {
        "modality": survey.modality or (stated.pop() if len(stated) == 1 else ""),
        "pixel_mm": survey.pixel_mm,
        "feature_settings": made_with.to_record() if made_with else None,
    }
    facts = FeatureFacts(set_aside, survey, card_input)
    return replace(rows, examples=examples, feature_names=list(columns), facts=facts)


def _feature_columns(rows: TrainingSet, settings: ClassifierSettings) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The columns that may be features, and why each of the others may not."""
    table = rows.table
    kept, dropped = (
        {name for each in given for name in columns_matching(table, each)} for given in (settings.keep, settings.drop)
    )
    set_aside = {str(patient_column(table, settings.patient)): "the patient"}
    set_aside |= {target: "a target" for target in rows.targets if target in table.cells}
    if barred := kept.intersection(set_aside):
        raise InputError(f"{table.source}: column {min(barred)!r} is a target or the patient, and cannot be a feature.")
    set_aside |= dict.fromkeys(sorted(dropped), "dropped on request")
    columns, patients = {}, np.array(rows.patients)
    for name in (name for name in table.columns if name not in set_aside):
        if not (objection := "" if name in kept else _objection_to_column(rows, name)):
            columns[name] = _numbers(table, name)
            objection = "" if name in kept else screening.objection_to_values(name, columns[name], patients)
        if objection:
            set_aside[name] = objection
    if numeric := [name for name in columns if name not in set_aside and name not in kept]:
        x = np.column_stack([columns[name] for name in numeric])
        for outcome, labels in (
            _other_labels(table, set_aside) | {name: rows.labels(name) for name in rows.targets}
        ).items():
            copies = screening.label_copies(x, labels, outcome, list(map(is_change, numeric)))
            set_aside |= {numeric[at]: why for at, why in copies.items()}
    if not (features := {name: values for name, values in columns.items() if name not in set_aside}):
        reasons = "; ".join(f"{name}: {why}" for name, why in list(set_aside.items())[:8])
        raise InputError(
            f"{table.source} has neither features nor the columns 'image' and 'mask' ({reasons}). "
            "If one of these columns is a feature, name it with --keep."
        )
    return features, set_aside


def _objection_to_column(rows: TrainingSet, name: str) -> str:
    table, sheet = rows.table, rows.sheet
    if is_feature(name) or (name in exams.KINETIC_FEATURES and exams.needs_exam(table.columns)):
        return ""
    if SETTINGS_COLUMN in table.cells:  # so that the model can also score images
        return "not measured by the extractor"
    if not table.headings[name]:
        return "has no heading, like an index"
    if not table.holds_numbers(name):
        return "not numbers"
    # A sheet that has every column is a copy of the table with labels added.
    if sheet is not None and sheet.matches(name) and not sheet.cells.keys() >= table.cells.keys():
        return "in the label sheet"
    return screening.objection_to_name(name, rows.targets)


def _numbers(table: Table, name: str) -> np.ndarray:
    if not UNDEFINED.isdisjoint(texts := table.cells[name]):
        table = table.with_columns({name: ["" if text in UNDEFINED else text for text in texts]})
    try:
        return table.numbers(name)
    except InputError as error:
        raise InputError(f"{error} To train without this column, use --drop.") from None


def _other_labels(table: Table, set_aside: dict[str, str]) -> dict[str, np.ndarray]:
    """Two-class columns that are not targets, such as PR when ER is predicted. Their copies are no features either."""
    found = {}
    for name in filter(screening.names_a_label, set_aside):
        parsed = {text: parse_label(text) for text in set(table.cells[name])}
        found[name] = np.array([UNLABELLED if parsed[text] is None else parsed[text] for text in table.cells[name]])
    return found
