"""One study from its files to its folder of results. This is what a worker does."""

import bsgi
from bsgi.analysis.corrections import adopt_edits, correction_path
from bsgi.analysis.plan import Task
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.store import STUDIES, Row, StudyRecord
from bsgi.analysis.summary import REPORT_FILE, listed_view
from bsgi.cohorts import input_checksum
from bsgi.core.files import file_checksum, value_checksum, whole_file
from bsgi.core.progress import Progress, silent
from bsgi.runs import versions


def study_key(task: Task, recipe: Recipe) -> str:
    inputs = [
        [each.checksum, each.reason, each.flags, input_checksum(correction_path(recipe.out, each.fingerprint))]
        for each in task.inputs
    ]
    return value_checksum([bsgi.__version__, recipe.record(), inputs])


def kept_rows(task: Task, recipe: Recipe) -> list[Row] | None:
    """What `write_study` would return, if the study's folder already holds, untouched, what it would write."""
    record = StudyRecord.load(recipe.out, task.folder)
    if record is None or record.key != study_key(task, recipe) or record.changed_files(recipe.out):
        return None
    return None if any(row["status"] == "failed" for row in record.views) else list(map(listed_view, record.views))


def write_study(task: Task, recipe: Recipe, progress: Progress = silent) -> list[Row]:
    """Analyse the study anew, and return what a list shows of its views."""
    out, folder = recipe.out, recipe.out / STUDIES / task.folder
    if earlier := StudyRecord.load(out, task.folder):
        adopt_edits(out, earlier, task.inputs)
        earlier.clear(out)
    for left_by_a_kill in folder.glob(".part-*"):
        left_by_a_kill.unlink()
    record = StudyRecord(task.folder, study_key(task, recipe), [each.to_record() for each in task.inputs])
    if task.first.entry.exam:
        from bsgi.analysis.exam import analyze_exam_task as analyze_task
    else:
        from bsgi.analysis.gamma import analyze_gamma_task as analyze_task
    page, files = analyze_task(task, recipe, record, progress)
    report = f"{STUDIES}/{task.folder}/{REPORT_FILE}"
    with whole_file(out / report) as scratch:  # a file's name may hold bytes that are not text
        scratch.write_bytes(page.encode(errors="replace"))
    for row in (*record.views, *record.breasts):
        row["report"] = report
    record.files = {name: file_checksum(out / name) for name in (*files, report)}
    record.versions = versions()
    record.save(out)
    return [listed_view(row) for row in record.views]
