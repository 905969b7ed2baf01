"""`bsgi train classifier`: from images with masks, or a feature table, to a validated model and its report."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from bsgi.classifiers.card import save_classifier
from bsgi.classifiers.copies import joined_note
from bsgi.classifiers.images import ImageSurvey, suited_preset, survey_images
from bsgi.classifiers.labels import expected_columns, read_labels
from bsgi.classifiers.lesions import Lesions, read_lesions
from bsgi.classifiers.metrics import Result, assess
from bsgi.classifiers.preflight import COMMAND, run_record, shortfalls
from bsgi.classifiers.provenance import names_images, row_a_lesion
from bsgi.classifiers.screening import names_malignancy
from bsgi.classifiers.settings import ULTRASOUND_RECIPES, ClassifierSettings
from bsgi.cohorts import Workers
from bsgi.core.files import write_json
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import say_ignored
from bsgi.features import preset_settings
from bsgi.features.cases import extract_table
from bsgi.features.slicer_radiomics import KEY_COLUMNS
from bsgi.runs import run_folder
from bsgi.tables import Table, read_table, write_table
from bsgi.tables.cases import Case, cases_of

_RECIPES = {"default": "bsgi.classifiers.nested", "thesis": "bsgi.classifiers.thesis"}  # each has `train`

Metrics = dict[str, dict[str, Any]]


def train_classifier(
    cases: str | Path,
    out: str | Path,
    settings: ClassifierSettings | None = None,
    *,
    labels: str | Path | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
) -> Metrics:
    """Make `out` a model, with `metrics.json` and `report.html`, and return the metrics of each target.

    A target with too few patients has a `reason` in place of figures.
    """
    cases, out, sheet = Path(cases).absolute(), Path(out).absolute(), Path(labels).absolute() if labels else None
    settings, workers = settings or ClassifierSettings(), workers or Workers()
    table = row_a_lesion(read_table(cases, expect=(*expected_columns(settings), *KEY_COLUMNS)))
    images = cases_of(table, target=None) if names_images(table) else []
    if images and settings.recipe not in ULTRASOUND_RECIPES:
        settings = _suited_to_images(table, images, sheet, settings)
    for name in settings.unused:
        say_ignored(name, f"the recipe {settings.recipe} does not use it")
    if settings.recipe in ULTRASOUND_RECIPES:
        from bsgi.ultrasound.training import train_ultrasound

        return train_ultrasound(cases, out, settings, labels=sheet, workers=workers, progress=progress)

    lesions = None if images else read_lesions(table, sheet, settings)
    if lesions:
        if settings.preset:
            say_ignored("preset", f"{table.source} already holds features")
        _untrainable(lesions, settings)
    record = run_record(settings, cases, sheet, [path for case in images for path in (case.image, case.mask)])
    record["preset"] = preset_settings(settings.preset).to_record() if images else None
    with run_folder(out, COMMAND, record) as run:
        if lesions is None:
            features = out / "features.csv"
            extract_table(
                cases, features, settings.preset, jobs=workers.jobs, scheduler=workers.scheduler, progress=progress
            )
            # Its paths are those of the cases table, and so relative to that.
            measured = replace(read_table(features, expect=expected_columns(settings)), path=cases)
            lesions = read_lesions(measured, sheet, settings)
        metrics, run["model"] = _train(lesions, out, settings, workers, progress)
    return metrics


def _suited_to_images(
    table: Table, images: list[Case], sheet: Path | None, settings: ClassifierSettings
) -> ClassifierSettings:
    """With the modality's preset. Ultrasound's recipe takes over when the task is to tell malignant from benign."""
    preset, labels = settings.preset or suited_preset(images), read_labels(table, sheet, settings)
    [target, *others] = labels.by_target
    is_malignancy = not others and (names_malignancy(target) or {"benign", "malignant"} <= labels.words)
    if settings.recipe == "default" and preset == "ultrasound" and is_malignancy:
        return replace(settings, recipe="ultrasound")
    shortfalls(table.source, labels.by_target, labels.patients, settings)
    return replace(settings, preset=preset)


def _untrainable(lesions: Lesions, settings: ClassifierSettings) -> dict[str, str]:
    joined = joined_note(lesions.patients, lesions.groups)
    return shortfalls(lesions.table.source, lesions.labels, lesions.groups, settings, lesions.left_out, joined)


def _train(
    lesions: Lesions, out: Path, settings: ClassifierSettings, workers: Workers, progress: Progress
) -> tuple[Metrics, str]:
    """Write every result, and return the metrics and the model's checksum."""
    from bsgi.classifiers.report import write_report

    untrained, survey = _untrainable(lesions, settings), ImageSurvey()
    if (made_with := lesions.made_with) and made_with.extractor == "bsgi" and lesions.table.find("mask"):
        survey = survey_images(
            cases_of(lesions.table, None), lesions.names, made_with, settings.seed, workers, progress
        )
    recipe = import_module(_RECIPES[settings.recipe])
    datasets = [lesions.dataset(target) for target in lesions.labels if target not in untrained]
    results = [assess(data, recipe.train(data, settings, workers, progress), settings.seed) for data in datasets]

    progress(Update("Writing the report", 0, 0))
    figures = {result.data.target: result.metrics for result in results}
    figures |= {target: {"auroc": None, "auroc_ci95": None, "reason": why} for target, why in untrained.items()}
    shared = {"features": lesions.names, "set_aside": lesions.set_aside, "left_out": lesions.left_out}
    metrics = {target: figures[target] | shared for target in lesions.labels}
    write_json(out / "metrics.json", metrics)
    _write_tables(out, lesions, results, survey)
    card = save_classifier(out, lesions, results, survey, settings)
    write_report(out / "report.html", card, lesions, results, survey, list(untrained.values()))
    return metrics, card.checksum


def _write_tables(out: Path, lesions: Lesions, results: list[Result], survey: ImageSurvey) -> None:
    held_out: dict[int, dict[str, Any]] = {}
    for result in results:
        target, held = result.data.target, result.trained.held_out
        for at, row in enumerate(lesions.rows_of(target)[held.rows]):
            cells = held_out.setdefault(row, {"row": lesions.table.row_numbers[row], "patient": lesions.patients[row]})
            cells |= {target: lesions.labels[target][row], f"score_{target}": held.scores[at]}
            cells |= {f"probability_{target}": held.probabilities[at]}
            cells |= {f"category_{target}": "positive" if held.calls[at] else "negative"}
    write_table(out / "held_out.csv", [held_out[row] for row in sorted(held_out)])
    if grid := [{"target": each.data.target} | row for each in results for row in each.metrics.get("comparison", ())]:
        write_table(out / "comparison.csv", grid)
    if survey.icc:
        write_table(out / "stability.csv", [{"feature": name, "icc": icc} for name, icc in survey.icc.items()])
