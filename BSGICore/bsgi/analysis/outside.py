"""`bsgi validate`: a finished model on another site's labelled cases."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.analysis.prediction import predict
from bsgi.cohorts import Workers
from bsgi.core.files import plain, value_checksum, write_json
from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.learning.examples import TrainingSet
from bsgi.learning.front_matter import front_matter
from bsgi.learning.labels import with_labels
from bsgi.learning.outside import OutsideResult, judge_outside, recalibrated_card
from bsgi.learning.outside_report import write_outside_report
from bsgi.learning.recipe import Recipe, TrainingRun
from bsgi.learning.settings import RecipeSettings
from bsgi.learning.sheets import with_sheet_columns
from bsgi.learning.sites import sites_note, with_sites
from bsgi.learning.training import Metrics, listed_rows, too_few
from bsgi.models.card import ModelCard, class_target, outcomes_of, read_arrays, save_model
from bsgi.models.chosen import ChosenModel
from bsgi.models.model import RECALIBRATION, SEEN_IN_TRAINING, recipe_of
from bsgi.runs import run_folder
from bsgi.statistics.proportions import proportion
from bsgi.tables import Table, TableSource, parse_label, read_table
from bsgi.tables.cases import SIMULATED_COLUMNS, cases_of

MODEL_FOLDER = "model"
_WORDS = ("positive", "negative", "unlabelled")
_SITE_NOTES = {
    "new_site": "are of a new site, which was harmonised from its own rows without their labels",
    "site_unknown": "were not harmonised, which needs a table of features with 20 patients of a named site",
    "unsuitable": "were scored though the model cannot judge them",
}


def validate(
    cases: TableSource,
    out: str | Path,
    model: str | Path,
    *,
    labels: TableSource | None = None,
    recalibrate: bool = False,
    allow_unsuitable: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Metrics:
    """Score labelled cases that a model has not seen, and report how well it ranks them and how it is calibrated.

    Args:
        cases: A table or data frame as for `predict`, with a `patient` on each row.
        out: A folder for `scores.csv`, `metrics.json` and the report. Called again, it resumes.
        model: `default`, `thesis`, `ultrasound`, or the folder that `train` wrote.
        labels: A sheet or data frame of labels, if `cases` has none.
        recalibrate: Also save `out/model`: the same model, with the calibration and the cuts of these cases.
        **options: `target`, `positive`, `negative`, `unlabelled`, `unlisted`, `patient`, `labels_patient`, `site` and
            `seed`, as for `train`. The other arguments are those of `predict`.

    Returns:
        The figures of each target, as `metrics.json` holds them.

    Example:
        >>> bsgi.validate("site.csv", "validation", "ultrasound", recalibrate=True)["label"]["calibration_slope"]
    """
    out, chosen = Path(out).resolve(), ChosenModel.find(str(model), device)
    card, settings = chosen.card, _settings(chosen, options)
    rows = _labelled(listed_rows(recipe_of(card), settings, cases, labels, progress, jobs), chosen, settings)
    table, _ = with_sheet_columns(rows.table, rows.sheet, card, settings.patient, settings.labels_patient)
    with_sites(rows, settings.site)  # a mistake in --site is found before any image is read
    cohort = value_checksum([rows.table.checksum, rows.sheet and rows.sheet.checksum])
    decisive = settings.to_record() | {"cohort": cohort, "model": card.checksum, "allow_unsuitable": allow_unsuitable}
    with run_folder(out, "validate", decisive) as record:
        record["model"] = chosen.record()
        scoring: dict[str, Any] = {"allow_unsuitable": allow_unsuitable, "jobs": jobs, "scheduler": scheduler}
        predict(table, out / "scores.csv", chosen.location, device=device, progress=progress, **scoring)
        scores = read_table(out / "scores.csv", expect=("status", "score"))
        used, left_out, notes = _scored(with_sites(rows, settings.site), scores)
        if card.training.get(RECALIBRATION, {}).get("cohort") == cohort:
            notes.append("The model was recalibrated on these same cases, so they cannot test its calibration.")
        untested = too_few(Recipe.fewest_patients, used, used.patients, [*notes, *left_out[:1]])
        run = TrainingRun(out, Workers(1))
        names = [name for name in used.outcomes if name not in untested]
        results = [judge_outside(chosen.load(), used, name, settings, run) for name in names]
        metrics = {name: {"auroc": None, "auroc_ci95": None, "reason": why} for name, why in untested.items()}
        metrics |= {result.as_scored.name: _with_categories(result) for result in results}
        caveat = _caveat(card, used)
        metrics = plain({k: v | {"caveat": caveat, "notes": notes, "left_out": left_out} for k, v in metrics.items()})
        write_json(out / "metrics.json", metrics)
        statuses, tested = zip(rows.examples, scores.cells["status"], strict=True), [each.as_scored for each in results]
        scorable = [example for example, status in statuses if example.is_labelled and status == "ok"]
        front = front_matter(
            replace(rows, examples=scorable), used, recipe_of(card).unit, tested, "that trained the model"
        )
        front.save(out)
        remarks = [*notes, *untested.values(), *left_out[:50]]
        write_outside_report(out / "report.html", card, caveat, results, front, remarks)
        if recalibrate:
            loaded = chosen.load()
            card, arrays = loaded.at_sites_of(cases_of(table, None), read_arrays(chosen.location, card))
            save_model(out / MODEL_FOLDER, recalibrated_card(loaded, card, results, cohort), arrays)
    return metrics


def _settings(model: ChosenModel, options: dict[str, Any]) -> RecipeSettings:
    """Labels are read by the words of training, unless others are given."""
    known = [field.name for field in fields(RecipeSettings) if field.name not in ("recipe", "name")]
    if unknown := options.keys() - known:
        raise InputError(f"Validation has no setting {min(unknown)!r}. It has {', '.join(known)}.")
    trained = model.card.training.get("settings", {})
    if recipe_of(model.card).several_targets and not any(map(options.get, _WORDS)):
        options = options | {name: trained.get(name, ()) for name in _WORDS}
    return RecipeSettings(**options)


def _labelled(rows: TrainingSet, model: ChosenModel, settings: RecipeSettings) -> TrainingSet:
    """With a label for each of the model's targets that the tables have, under the model's name for it."""
    if not recipe_of(model.card).several_targets:
        return with_labels(rows, settings)
    classes, source = model.card.parameters.get("classes", {}), rows.sheet or rows.table
    names = list(outcomes_of([each["target"] for each in model.card.parameters["targets"]], classes))
    columns = {name: column for name in names if (column := source.find(name, f"{name} status"))}
    if settings.target:
        column = source.column(settings.target)
        columns = {names[0]: column} if len(names) == 1 else {k: own for k, own in columns.items() if own == column}
    if not columns:
        remedy = "Name its column with --target" if len(names) == 1 else "Head the columns so"
        raise InputError(f"{source.source} has no column {' or '.join(names)}. {remedy}, or give --labels.")
    classes = {name: own for name, own in classes.items() if name in columns}
    theirs = {columns[name]: own for name, own in classes.items()}
    rows = with_labels(replace(rows, classes=theirs), settings, targets=list(columns.values()))
    targets = [each for name in columns for each in ([class_target(name, c) for c in classes.get(name, ())] or [name])]
    examples = [replace(each, labels=dict(zip(targets, each.labels.values(), strict=True))) for each in rows.examples]
    described = [each["column"] for each in model.card.input.get("covariates", ())]
    return replace(rows, examples=examples, targets=targets, classes=classes, described=described)


def _scored(rows: TrainingSet, scores: Table) -> tuple[TrainingSet, list[str], list[str]]:
    """The labelled examples that are a fair test, with their scores as values; why others are not; and notes."""
    x = np.column_stack([scores.numbers(scores.find(f"score_{target}") or "score") for target in rows.targets])
    examples, left_out, flags = [], [], Counter[str]()
    for example, values, row in zip(rows.examples, x, scores.rows(), strict=True):
        codes = {code.strip() for code in row["flag_codes"].split(";")}
        if example.is_labelled and row["status"] != "ok":
            left_out.append(f"Row {example.case.row}: {row['reason']}")
        elif example.is_labelled:
            flags.update(codes)
            if SEEN_IN_TRAINING.code not in codes:
                simulated = any(parse_label(row.get(name, "")) == 1 for name in SIMULATED_COLUMNS)
                examples.append(replace(example, values=values, data=row, simulated=simulated))
    used = replace(rows, examples=examples, feature_names=rows.targets)
    return used, left_out, list(filter(None, _notes(used, flags)))


def _caveat(card: ModelCard, rows: TrainingSet) -> str:
    if not (count := sum(example.simulated for example in rows.examples)):
        return card.caveat
    return f"{count:,} of the rows are simulated, so these figures do not hold for real patients. {card.caveat}"


def _notes(rows: TrainingSet, flags: Counter[str]) -> Iterator[str]:
    yield from (rows.joined.summary if rows.joined else "", *rows.label_notes, sites_note(rows))
    if rows.unlabelled:
        yield f"{rows.unlabelled:,} rows have no label."
    if seen := flags[SEEN_IN_TRAINING.code]:
        yield f"The model was trained on {seen:,} of the rows. They cannot test it, and are left out."
    yield from (f"{flags[code]:,} rows {words}." for code, words in _SITE_NOTES.items() if flags[code])


def _with_categories(result: OutsideResult) -> dict[str, Any]:
    """With the share of positives in each of the model's own categories."""
    target = result.as_scored
    if not target.classes:
        data = target.parts[0].data
        called = np.array([each.data.get(f"category_{target.name}", each.data["category"]) for each in data.examples])
        members = sorted((called == name for name in set(called)), key=lambda rows: data.x[rows].mean())
        target.metrics["categories"] = [
            {"category": called[rows][0], "rows": rows.sum()}
            | proportion("positive", data.labels[rows], data.groups[rows])
            for rows in members
        ]
    return target.metrics
