"""`bsgi.analyze`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bsgi.analysis.inputs import Given, identity, require_some
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.settings import Settings
from bsgi.analysis.summary import Summary
from bsgi.cohorts import Workers
from bsgi.core.progress import Progress, silent


def analyze(
    inputs: Given | Iterable[Given],
    out: str | Path,
    settings: Settings | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> Summary:
    """Analyse files, folders, cases tables or views, and write tables, heatmaps, masks and reports under `out`.

    `changes` replace fields of `settings`, as in `model="thesis"` or `steps=["segment"]`. A bad input ends as a row
    with a status and a reason; only what stops the whole run is raised. Calling again resumes or updates the run.
    """
    from bsgi.analysis.run import held_run, prepare
    from bsgi.runs import RUN_FILE

    given = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    workers = Workers(jobs, scheduler)
    require_some(given)
    recipe = Recipe.of(Path(out), (settings or Settings()).changed(**changes))
    # A run that cannot start must leave no folder that would then refuse the corrected command.
    is_new = not (recipe.out / RUN_FILE).exists()
    entries = prepare(given, recipe, workers, progress) if is_new else None
    with held_run(recipe, "analyze", list(map(identity, given))) as run:
        return run.analyze(given, workers, progress, entries)
