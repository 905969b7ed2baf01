"""Bringing each study's folder up to date, and telling of its rows as soon as it is."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from bsgi.analysis.plan import SECONDS_A_VIEW, Task
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.store import Row
from bsgi.analysis.study import kept_rows, write_study
from bsgi.analysis.summary import listed_view
from bsgi.cohorts import Workers, run_tasks
from bsgi.core.progress import Progress, Update, silent

_STAGE = "Analysing studies"
_SECONDS_AN_OCCLUSION = 2.0  # for the projections of one view


def write_studies(
    tasks: Sequence[Task], recipe: Recipe, workers: Workers, progress: Progress, isolate: bool
) -> dict[str, list[Row]]:
    """Return the rows of the studies that failed as a whole, by folder. Updates carry the `finished` rows."""
    todo = _out_of_date(tasks, recipe, progress)
    latest = Update(_STAGE, len(tasks) - len(todo), len(tasks))
    cancellations: list[Exception] = []

    def count(update: Update) -> None:
        nonlocal latest
        if cancellations:
            raise cancellations[0]
        latest = replace(latest, done=len(tasks) - len(todo) + update.done)
        progress(latest)

    def follow(update: Update) -> None:
        try:
            progress(update)
        except Exception as error:  # the runner would take it for the study's own failure
            cancellations.append(error)
            raise

    workers = _chosen(workers, todo, recipe)
    lone = len(todo) == 1 and not (workers.scheduler or isolate)  # only this process can tell of each view
    work = partial(write_study, recipe=recipe, progress=follow if lone else silent)
    outcomes = run_tasks(work, todo, workers, stage=_STAGE, progress=count, isolate=isolate)
    failed = {}
    with closing(outcomes):
        for task, outcome in zip(todo, outcomes, strict=True):
            if not outcome.ok:
                lost = {"status": outcome.status, "reason": outcome.reason}
                failed[task.folder] = [each.row() | (lost if each.status == "ok" else {}) for each in task.inputs]
            progress(replace(latest, detail={"finished": outcome.value or list(map(listed_view, failed[task.folder]))}))
    return failed


def _out_of_date(tasks: Sequence[Task], recipe: Recipe, progress: Progress) -> list[Task]:
    todo = []
    for done, task in enumerate(tasks):
        if (rows := kept_rows(task, recipe)) is None:
            todo.append(task)
        else:
            progress(Update("Checking results", done, len(tasks), {"finished": rows}))
    return todo


def _chosen(workers: Workers, tasks: Sequence[Task], recipe: Recipe) -> Workers:
    if workers.jobs is None and any(task.first.entry.exam for task in tasks):
        return replace(workers, jobs=1)  # an exam takes gigabytes
    settings, model = recipe.settings, recipe.model
    occludes = "heatmap" in settings.steps and model and (settings.occlusion or model.card.recipe == "thesis")
    views = sum(len(task.inputs) for task in tasks) / max(len(tasks), 1)
    seconds = views * (_SECONDS_AN_OCCLUSION if occludes else SECONDS_A_VIEW)
    return replace(workers, jobs=workers.processes(len(tasks), seconds))
