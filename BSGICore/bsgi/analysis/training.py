"""`bsgi.train`: a model of any kind, by the name of its recipe."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from bsgi.analysis.cases import cases_table
from bsgi.cohorts import Workers
from bsgi.core.progress import Progress, silent
from bsgi.core.registry import RECIPES
from bsgi.errors import InputError
from bsgi.learning import training
from bsgi.learning.training import TrainingResult
from bsgi.tables.reader import TableSource


def train(
    cases: TableSource,
    out: str | Path,
    recipe: str = "classifier",
    *,
    labels: TableSource | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> TrainingResult:
    """Train a model, validate it by patient, and write it with its report. Called again, it resumes.

    Args:
        cases: A table or data frame with a `patient` on each row, and its image or its features. A folder stands for
            its `cases.csv` or, without one, for its images.
        out: A new or empty folder, which becomes the model.
        recipe: `detector`, `classifier`, `ultrasound` or `mri` for the usual recipe of that kind. The others are
            `detector/thesis`, `classifier/thesis`, `ultrasound/outliner`, `ultrasound/interlenghi` and `mri/witowski`.
        labels: A sheet or data frame of labels, if `cases` has none.
        jobs: Processes to use on this machine. By default, up to 8.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        progress: Called as the work goes on. It cancels the work by raising.
        **settings: The options of the `bsgi train` command, such as `target`, `patient`, `folds` or `seed`.

    Returns:
        The model's card, the metrics of each target, and the rows that could not be used.

    Example:
        >>> trained = bsgi.train("features.csv", "model", "classifier", labels="pathology.xlsx", target="ER")
        >>> trained.metrics["ER"]["auroc"]
    """
    key = next((key for key in RECIPES if recipe == key.partition("/")[0]), recipe)
    recipe_type = RECIPES[key]
    known = [field.name for field in fields(recipe_type.settings_type) if field.name != "recipe"]
    if unknown := settings.keys() - known:
        raise InputError(f"The recipe {key} has no setting {min(unknown)!r}. It has {', '.join(known)}.")
    chosen = recipe_type(recipe_type.settings_type(recipe=key.partition("/")[2], **settings))
    cases = cases_table(cases, progress, jobs)
    return training.train(chosen, cases, out, labels=labels, workers=Workers(jobs, scheduler), progress=progress)
