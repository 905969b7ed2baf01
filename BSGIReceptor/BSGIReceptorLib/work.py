"""Measuring and predicting in the job process. Imports nothing of Slicer."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.classifiers import Answer, Classifier, LesionValues, names_images as lists_images
from bsgi.core import Progress, silent
from bsgi.errors import BSGIError, InputError
from bsgi.features import FeatureSettings, LesionRow, image_lesions, lesion_rows, preset_settings
from bsgi.models import ModelCard, chance_warning
from bsgi.reading import Image, Segment, View
from bsgi.tables import Case, read_table


@dataclass(frozen=True, eq=False)
class Outlined:
    """An image with all its segments. Those not chosen still matter, as they are no part of the background."""

    image: Image
    segments: list[Segment]
    chosen: list[int]


@dataclass(frozen=True)
class MeasuredLesions:
    """A row for each chosen segment."""

    rows: list[LesionRow]
    settings: FeatureSettings


@dataclass(frozen=True)
class Predicted:
    """One segment's answers, with the features that drove each, or why it has none."""

    segment: str
    answers: list[Answer] = field(default_factory=list)
    drivers: dict[str, dict[str, float]] = field(default_factory=dict)  # by target
    flags: tuple[str, ...] = ()
    thresholds: dict[str, float | None] = field(default_factory=dict)  # by target; None for one of several classes
    problem: str = ""


@dataclass(frozen=True, eq=False)
class Simulated:
    """A simulated cohort's table, and the lesion of one more patient."""

    cases: Path
    view: View
    mask: np.ndarray


@dataclass(frozen=True)
class CohortCalls:
    """What a table of predictions holds: the number of each call by target, and why any lesion has none."""

    table: Path
    card: ModelCard
    counts: dict[str, Counter[str]]
    warnings: list[str]
    reasons: list[str]


# What to measure with, or what SlicerRadiomics has measured already.
Source = str | Path | FeatureSettings | MeasuredLesions


def simulate(folder: Path, progress: Progress = silent) -> Simulated:
    from bsgi.classifiers import new_patient, simulate_receptor_cohort

    patient = new_patient()
    return Simulated(simulate_receptor_cohort(folder, progress=progress), patient.view, patient.mask)


def measure(outlined: Outlined, source: Source) -> MeasuredLesions:
    if isinstance(source, MeasuredLesions):
        return source
    settings, lesions = preset_settings(source), image_lesions(outlined.image, outlined.segments)
    return MeasuredLesions(lesion_rows([lesions[index] for index in outlined.chosen], settings), settings)


def predict(
    outlined: Outlined, source: Source, model: str, allow_unsuitable: bool, clinical: dict[str, str], scanner: str
) -> list[Predicted]:
    classifier, measured = Classifier.load(model), measure(outlined, source)
    objections, case = classifier.image_objections(outlined.image), Case(columns=clinical)

    def predict_row(row: LesionRow) -> Predicted:
        if row.features is None:
            return Predicted(row.segment, problem=str(row.error))
        try:
            if lacking := [each.column for each in classifier.covariates if each.column not in clinical]:
                raise InputError(f"The model needs this patient's {', '.join(lacking)}.")
            values = classifier.values_of(row.features, measured.settings, row.segment)
            given = classifier.completed(LesionValues(values, row.features.flags, objections), case, scanner)
            return _predicted(classifier, row.segment, given, classifier.admit(given, allow_unsuitable))
        except BSGIError as error:
            return Predicted(row.segment, problem=str(error))

    return list(map(predict_row, measured.rows))


def predict_cohort(
    results: Path, model: str, allow_unsuitable: bool, sheet: Path | None = None, progress: Progress = silent
) -> CohortCalls:
    from bsgi.analysis import predict as predict_table

    if not (lesions := results / "lesions.csv").is_file() or not read_table(lesions).rows():
        raise InputError(f"{results} holds no lesions. Analyse a cohort first.")
    card, targets = (classifier := Classifier.load(model)).card, list(classifier.outcomes)
    # Each model has a table of its own, which is brought up to date when it is used again.
    ending = "-unsuitable-too.csv" if allow_unsuitable else ".csv"
    out = results / f"predictions-{card.checksum[:8]}{ending}"
    predict_table(lesions, out, model, labels=sheet, allow_unsuitable=allow_unsuitable, progress=progress)
    rows = read_table(out).rows()
    counts = {target: Counter(row.get(f"category_{target}", row["category"]) for row in rows) for target in targets}
    flags = " ".join(row["flags"] for row in rows)
    warnings = [warning for warning in map(chance_warning, targets) if warning in flags]
    return CohortCalls(out, card, counts, warnings, [row["reason"] for row in rows if row["status"] != "ok"])


def evaluate(table: Path, out: Path, **options: Any) -> list[str]:
    """The summary, then any warning, such as that of an option that changed nothing."""
    import bsgi
    from bsgi.analysis import summary_lines

    warnings = BufferingHandler(capacity=1000)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("bsgi").addHandler(warnings)
    try:
        metrics = bsgi.evaluate(table, out=out, **options)
    finally:
        logging.getLogger("bsgi").removeHandler(warnings)
    return [*summary_lines(metrics), *(f"⚠ {each.getMessage()}" for each in warnings.buffer)]


def names_images(cases: Path) -> bool:
    return lists_images(read_table(cases))


def _predicted(classifier: Classifier, segment: str, given: LesionValues, admitted: tuple[str, ...]) -> Predicted:
    values, site = given.values, given.site
    drivers = {target: classifier.drivers(values, target, site=site) for target in classifier.estimators}
    cuts = {target: classifier.cut_off(target) if target in classifier.outcomes else None for target in drivers}
    flags = (*given.flags, *admitted, *classifier.value_flags(values, site))
    return Predicted(segment, classifier.answers(values, site), drivers, flags, cuts)
