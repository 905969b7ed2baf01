"""A DCE exam as one study with one row."""

from bsgi.analysis.plan import Task
from bsgi.analysis.recipe import NO_MODEL_CAVEAT, Recipe
from bsgi.analysis.store import STUDIES, StudyRecord
from bsgi.analysis.study_page import exam_page
from bsgi.core.progress import Progress
from bsgi.mri.analysis import analyze_exam


def analyze_exam_task(task: Task, recipe: Recipe, record: StudyRecord, progress: Progress) -> tuple[str, list[str]]:
    """Fill `record`, and return the report and the names of the files that were written."""
    given, settings = task.first, recipe.settings
    assert given.entry.exam
    model = recipe.model if recipe.model and recipe.model.card.task == "mri" else None
    result = analyze_exam(
        given.entry.exam,
        recipe.out,
        f"{STUDIES}/{task.folder}",
        model=model.load() if model else None,
        steps=settings.steps,
        correct_motion=settings.correct_motion,
        allow_unsuitable=settings.allow_unsuitable,
        progress=progress,
    )
    whose = {"patient": given.patient, "study": given.study}
    about = {"model": model.card.name if model else "", "caveat": model.card.caveat if model else NO_MODEL_CAVEAT}
    view = given.row() | result["view"] | about | {"thumbnail": next(iter(result["pictures"].values()), None)}
    record.views = [view if each is given else each.row() for each in task.inputs]
    record.breasts = [whose | row | about for row in result["breasts"]]
    record.lesions = [{"source": given.entry.source} | row | whose | about for row in result["lesions"]]
    files = [*result["files"].values(), *result["pictures"].values(), *(row["mask"] for row in result["lesions"])]
    return exam_page(record, result, recipe, model.card if model else None), files
