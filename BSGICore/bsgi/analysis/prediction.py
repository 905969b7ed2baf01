"""`bsgi predict`: each row of a table, scored by any model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bsgi.analysis.inputs import Checksums
from bsgi.cohorts import Outcome, Workers, run_file, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START, SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.progress import Progress, silent
from bsgi.detection.scoring import score_view
from bsgi.models.chosen import ChosenModel
from bsgi.reading import Entry
from bsgi.tables import kept_apart, read_table, write_table
from bsgi.tables.cases import CASE_COLUMNS, Case, cases_of

COLUMNS = ("status", "reason", "flags", "score", "category")
_FILE_COLUMNS = ("image", "mask", "pre", "post1", "post2")
_SECONDS_AN_IMAGE = 0.03


def predict(
    cases: str | Path,
    out: str | Path,
    model: str | Path = "default",
    *,
    allow_unsuitable: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Counter[str]:
    """Write the table's columns with each row's score to `out`, and return how many rows have each status."""
    table = Path(cases).resolve()
    chosen = ChosenModel.find(str(model), device)
    chosen.check(runs_here=not scheduler)
    rows = _cases(table, chosen.card.task)
    settings = {"cases": table, "model": chosen.card.checksum, "allow_unsuitable": allow_unsuitable}
    with run_file(Path(out), "predict", settings) as run:
        run.record["model"] = chosen.record()
        known = Checksums()
        files = [[known[path] if path else "" for path in map(case.path, _FILE_COLUMNS)] for case in rows]
        reads_images = any(map(any, files))
        scores_views = chosen.card.task == "detector"
        tasks, keys = _views(rows, known, jobs, progress) if scores_views else (rows, _keys(rows, files))
        outcomes = run_tasks(
            partial(_predict, model=chosen, allow_unsuitable=allow_unsuitable),
            tasks,
            Workers(jobs or (1 if chosen.card.task == "mri" else None), scheduler),  # an exam takes gigabytes
            stage="Scoring",
            progress=progress,
            seconds_each=_SECONDS_AN_IMAGE * reads_images,
            seconds_to_start=SECONDS_TO_START if scores_views else SECONDS_TO_START_WITHOUT_TORCH,
            journal=run.journal if reads_images else None,
            keys=keys,
        )
        results = list(_results(rows, files, outcomes))
        added = list(dict.fromkeys([*COLUMNS, *(name for result in results for name in result), "model", "caveat"]))
        names = kept_apart(list(rows[0].columns), added)
        about = {"model": chosen.card.name, "caveat": chosen.card.caveat}
        scored = (
            {names[name]: text for name, text in case.columns.items()} | result | about
            for case, result in zip(rows, results, strict=True)
        )
        write_table(run.path, scored, [*names.values(), *added])
    return Counter(result["status"] for result in results)


def _cases(path: Path, task: str) -> list[Case]:
    table = read_table(path, expect=CASE_COLUMNS)
    if task == "classifier":
        from bsgi.classifiers.provenance import row_a_lesion

        table = row_a_lesion(table)
    return cases_of(table, target=None)


def _keys(cases: Sequence[Case], files: Sequence[list[str]]) -> list[Any]:
    return [[case.columns, checksums] for case, checksums in zip(cases, files, strict=True)]


def _views(
    cases: Sequence[Case], known: Checksums, jobs: int | None, progress: Progress
) -> tuple[Sequence[Case | Entry], list[Any]]:
    """Each row's view as `analyze` finds it, with its other head and its study, and a key for the files of those."""
    from bsgi.reading import entries_of_rows

    entries = entries_of_rows(cases, progress, jobs)
    return entries, list(map(known.of_entry, entries))


def _predict(task: Case | Entry, model: ChosenModel, allow_unsuitable: bool) -> dict[str, Any]:
    if isinstance(task, Entry):
        scored = score_view(task.read(), model.load(), allow_unsuitable)
        return {"flags": list(scored.flags), "score": scored.score, "category": scored.band}
    found = model.load().predict(task, allow_unsuitable=allow_unsuitable)
    return {"flags": list(found.flags), "score": found.score, "category": found.category, **found.extra}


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
                result["flags"] = [*result["flags"], f"duplicate of row {first}"]
        yield result
