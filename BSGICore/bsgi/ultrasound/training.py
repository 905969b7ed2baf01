"""`bsgi train classifier` for ultrasound: from outlined, labelled masses to a validated model and its report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.classifiers.estimators import to_data
from bsgi.classifiers.experience import experience_arrays
from bsgi.classifiers.labels import expected_columns, read_labels
from bsgi.classifiers.preflight import COMMAND, run_record, shortfalls
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.cohorts import Workers
from bsgi.core.files import write_json
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import InputError
from bsgi.features import preset_settings
from bsgi.models import ModelCard, save_model
from bsgi.runs import require_same_run, run_folder, versions
from bsgi.statistics import validate
from bsgi.tables import UNLABELLED, read_table, write_table
from bsgi.tables.cases import Case, cases_of
from bsgi.tables.labels import value_key
from bsgi.ultrasound import nested
from bsgi.ultrasound.dataset import SECOND_OUTLINE, Masses, Trained, measure_masses
from bsgi.ultrasound.mass import DESCRIPTORS_VERSION
from bsgi.ultrasound.metrics import category_metrics
from bsgi.ultrasound.report import write_report

FEW_CANCERS = 50  # with fewer, not one can be missed at 98%, and the threshold rests on the lowest alone
_MEANINGS = {
    "ultrasound": "The probability of malignancy, among masses like those it learnt from.",
    "interlenghi": "The share of the ensemble that votes malignant. It is not a probability.",
}
_HEADLINES = ("auroc", "auroc_ci95", "sensitivity", "sensitivity_ci95", "specificity", "specificity_ci95", "validation")


def train_ultrasound(
    cases: Path,
    out: Path,
    settings: ClassifierSettings,
    *,
    labels: Path | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
    provenance: Mapping[str, str] | None = None,
) -> dict[str, dict[str, Any]]:
    """Make `out` a model, and return its metrics under the target's name. `provenance` goes into the card."""
    workers = workers or Workers()
    target, rows = _labelled_cases(cases, labels, settings)
    shortfalls(cases, {target: np.array([case.label for case in rows])}, [case.patient for case in rows], settings)
    files = [path for case in rows for path in (case.image, case.mask, case.path(SECOND_OUTLINE))]
    record = run_record(settings, cases, labels, files)
    require_same_run(out, COMMAND, record)
    masses = measure_masses(rows, settings.recipe, settings.seed, workers, progress)
    shortfalls(cases, {target: masses.labels}, masses.groups, settings, masses.left_out, masses.joined_note)
    with run_folder(out, COMMAND, record) as run:
        trained = _train(masses, settings, workers, progress)
        progress(Update("Writing the report", 0, 0))
        suspicious = trained.categories > 3
        validation = validate(masses.labels, trained.scores, masses.groups, calls=suspicious, seed=settings.seed)
        metrics = validation.metrics | category_metrics(masses, trained, settings.seed)
        metrics["better_than_chance"] = metrics["auroc_ci95"][0] > 0.5
        write_table(out / "held_out.csv", _held_out_rows(masses, trained))
        write_json(out / "metrics.json", {target: metrics})
        card = _save(out, masses, trained, metrics, settings, provenance or {})
        write_report(out / "report.html", card, masses, trained, validation, metrics)
        run["model"] = card.checksum
    return {target: metrics}


def _train(masses: Masses, settings: ClassifierSettings, workers: Workers, progress: Progress) -> Trained:
    if settings.recipe == "ultrasound":
        return nested.train(masses, settings, workers, progress)
    from bsgi.ultrasound import interlenghi

    return interlenghi.train(masses, settings.seed, workers, progress)


def _labelled_cases(cases: Path, sheet: Path | None, settings: ClassifierSettings) -> tuple[str, list[Case]]:
    table = read_table(cases, expect=expected_columns(settings))
    if not (table.find("image") and table.find("mask")):
        raise InputError(f"{cases} needs `image` and `mask` columns: the recipe {settings.recipe} measures images.")
    if "benign" in map(value_key, settings.positive):
        raise InputError("BI-RADS categories rise with malignancy, so benign cannot be --positive.")
    labels = read_labels(table, sheet, settings)
    if len(labels.by_target) > 1:
        raise InputError(f"The recipe {settings.recipe} has one target, malignancy, not {', '.join(labels.by_target)}.")
    [(target, values)] = labels.by_target.items()
    rows = zip(cases_of(table, target=None), labels.patients, values.tolist(), strict=True)
    return target, [
        replace(case, identity=case.identity._replace(patient=patient), label=label)
        for case, patient, label in rows
        if label != UNLABELLED
    ]


def _held_out_rows(masses: Masses, trained: Trained) -> list[dict[str, Any]]:
    """Each mass's held-out answer and its features."""
    return [
        {"row": case.row, "patient": case.patient, "label": case.label, "score": score, "category": category}
        | dict(zip(masses.names, values, strict=True))
        for case, score, category, values in zip(
            masses.cases, trained.scores.tolist(), trained.categories.tolist(), masses.x[:, 0].tolist(), strict=True
        )
    ]


def _save(
    out: Path,
    masses: Masses,
    trained: Trained,
    metrics: dict[str, Any],
    settings: ClassifierSettings,
    provenance: Mapping[str, str],
) -> ModelCard:
    description, arrays = to_data(trained.estimator, "estimator")
    arrays |= experience_arrays(masses.x[:, 0], masses.image_digests)
    cancers, patients = int(masses.labels.sum()), len({case.patient for case in masses.cases})
    warnings = {
        "It tells malignant from benign no better than chance.": not metrics["better_than_chance"],
        f"Its BI-RADS 3 threshold rests on only {cancers} cancers.": cancers < FEW_CANCERS,
    }
    card = ModelCard(
        name=out.name,
        task="ultrasound",
        recipe=settings.recipe,
        score_meaning=_MEANINGS[settings.recipe],
        input={
            "modality": "US",
            "pixel_mm": "not needed",
            "descriptors_version": DESCRIPTORS_VERSION,
            "feature_settings": preset_settings("ultrasound").to_record() if settings.recipe == "interlenghi" else None,
        },
        thresholds=trained.thresholds._asdict() | {"category_4_ci95": metrics["category_4_threshold_ci95"]},
        training={
            "description": f"{len(masses.labels)} masses of {patients} patients, {cancers} of them malignant.",
            **provenance,
            "seed": settings.seed,
            "versions": versions(),
        },
        simulated=masses.simulated,
        performance={name: metrics[name] for name in _HEADLINES},
        parameters={"features": masses.names, "estimator": description},
        warnings=[warning for warning, applies in warnings.items() if applies],
    )
    return save_model(out, card, arrays)
