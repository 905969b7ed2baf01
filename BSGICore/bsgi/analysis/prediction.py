"""`bsgi predict`: each row of a table, scored by any model."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bsgi.analysis.cases import cases_table
from bsgi.analysis.inputs import Checksums
from bsgi.cohorts import Outcome, Workers, run_file, run_tasks
from bsgi.core.flags import Flag, flag_cells
from bsgi.core.progress import Progress, silent
from bsgi.errors import say_ignored
from bsgi.learning.labels import FILE_COLUMNS
from bsgi.learning.sheets import with_sheet_columns
from bsgi.models.chosen import ChosenModel
from bsgi.models.model import recipe_of
from bsgi.reading import Entry
from bsgi.tables import kept_apart, read_table, write_table
from bsgi.tables.cases import CASE_COLUMNS, Case, cases_of
from bsgi.tables.identity import identity_columns
from bsgi.tables.reader import TableSource

COLUMNS = ("status", "reason", "flags", "score", "category", "flag_codes")
_FROM_HEADERS = ("patient", "date", "phase", "side", "view")


def predict(
    cases: TableSource,
    out: str | Path,
    model: str | Path = "default",
    *,
    labels: TableSource | None = None,
    allow_unsuitable: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Counter[str]:
    """Score each row of a table with a model of any kind. Called again, it resumes.

    Args:
        cases: A table or data frame of images, of images with masks, or of features, as the model needs. A folder
            stands for its `cases.csv` or, without one, for its images.
        out: The table to write: the columns of `cases`, and each row's status, flags, score and category.
        model: `default`, `thesis`, `ultrasound`, or the folder that `train` wrote.
        labels: A sheet with the site or the clinical variables that a classifier needs, if `cases` lacks them.
        allow_unsuitable: Score inputs that the model cannot judge, and flag their rows.
        device: Where a network runs: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        jobs: Processes to use on this machine. By default, up to 8.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        progress: Called as the work goes on. It cancels the work by raising.

    Returns:
        How many rows are `ok`, `refused`, `unsuitable` and `failed`.

    Example:
        >>> bsgi.predict("cases.csv", "scores.csv", "ultrasound")["ok"]
    """
    chosen = ChosenModel.find(str(model), device)
    chosen.check(runs_here=not scheduler)
    recipe = recipe_of(chosen.card)
    cases = cases_table(cases, progress, jobs)
    table = read_table(Path(cases).resolve() if isinstance(cases, str | Path) else cases, expect=CASE_COLUMNS)
    completed, joined = with_sheet_columns(recipe.arrange(table), labels, chosen.card)
    if joined:
        logging.getLogger("bsgi").warning(joined.summary)
    elif labels is not None:
        say_ignored("labels", "the model needs none of its columns. To judge the scores, give it to bsgi evaluate")
    rows = cases_of(completed, target=None)
    settings = {"cases": table.path, "model": chosen.card.checksum, "allow_unsuitable": allow_unsuitable}
    with run_file(Path(out), "predict", settings) as run:
        run.record["model"] = chosen.record()
        known, inputs = Checksums(), recipe.adapted(recipe.inputs(rows, progress, jobs), chosen)
        files = [[known[path] if path else "" for path in map(case.path, FILE_COLUMNS)] for case in rows]
        reads_images = any(map(any, files))
        outcomes = run_tasks(
            partial(_predict, model=chosen, allow_unsuitable=allow_unsuitable),
            inputs,
            Workers(jobs or recipe.usual_jobs, scheduler),
            stage="Scoring",
            progress=progress,
            seconds_each=recipe.seconds_to_score if reads_images else 0,
            seconds_to_start=recipe.seconds_to_start,
            journal=run.journal if reads_images else None,
            keys=[
                known.of_entry(each) if isinstance(each, Entry) else [each.columns, checksums]
                for each, checksums in zip(inputs, files, strict=True)
            ],
        )
        unsaid = [field for field in _FROM_HEADERS if field not in identity_columns(table)]
        results = [
            result | _from_header(each, unsaid)
            for each, result in zip(inputs, _results(rows, files, outcomes), strict=True)
        ]
        added = list(dict.fromkeys([*COLUMNS, *(name for result in results for name in result), "model", "caveat"]))
        names = kept_apart(list(rows[0].columns), added)
        about = {"model": chosen.card.name, "caveat": chosen.card.caveat}
        scored = (
            {names[name]: text for name, text in case.columns.items()} | result | about
            for case, result in zip(rows, results, strict=True)
        )
        write_table(run.path, scored, [*names.values(), *added])
    return Counter(result["status"] for result in results)


def _predict(case: Any, model: ChosenModel, allow_unsuitable: bool) -> dict[str, Any]:
    found = model.load().predict(case, allow_unsuitable=allow_unsuitable)
    return {**flag_cells(found.flags), "score": found.score, "category": found.category, **found.extra}


def _from_header(scored: object, fields: Sequence[str]) -> dict[str, str]:
    """Whose image a row is, where only its header says so. Without that, a score could meet another breast's label."""
    if not isinstance(scored, Entry) or scored.exam:
        return {}
    return {field: value for field in fields if (value := getattr(scored.identity, field))}


def _results(
    cases: Sequence[Case], files: Sequence[list[str]], outcomes: Iterable[Outcome]
) -> Iterator[dict[str, Any]]:
    first_rows: dict[tuple[Any, ...], int] = {}
    for case, checksums, outcome in zip(cases, files, outcomes, strict=True):
        result = {"status": outcome.status, "reason": outcome.reason, **(outcome.value or {})}
        if outcome.ok and any(checksums):
            # Two rows may name different segments of the same files, and then differ in their scores.
            first = first_rows.setdefault((*checksums, case.side, result["score"]), case.row)
            if first != case.row:
                added = flag_cells([Flag("duplicate", f"duplicate of row {first}")])
                result |= {column: [*result[column], *cells] for column, cells in added.items()}
        yield result
