"""Going through a run's finished cases, even while it runs: listing them, opening one, and correcting its outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from bsgi.analysis.corrections import save_correction
from bsgi.analysis.index import INDEX_FILE, Index
from bsgi.analysis.inputs import Input
from bsgi.analysis.plan import Task
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.run import held_run, tables_lock
from bsgi.analysis.settings import Settings
from bsgi.analysis.store import STUDIES, Row, StudyRecord
from bsgi.analysis.study import write_study
from bsgi.analysis.summary import listed_view
from bsgi.core.files import plain, read_json
from bsgi.errors import InputError
from bsgi.reading import View, read_image, read_mask
from bsgi.runs import RUN_FILE


class OpenView(TypedDict):
    view: View
    masks: list[np.ndarray]
    heatmap: np.ndarray | None  # of the main projection
    heatmap_meaning: str
    heatmap_top: float


def list_views(out: str | Path) -> list[Row]:
    """A short row for each input that has been dealt with."""
    out = Path(out)
    if _is_finished(out):
        return [listed_view(row) for record in Index.load(out).records(out) for row in record.views]
    records = (StudyRecord.load(out, folder.name) for folder in sorted(out.glob(f"{STUDIES}/*")) if folder.is_dir())
    return [listed_view(row) for record in records if record for row in record.views]


def open_view(out: str | Path, source: str, report: str | None = None) -> OpenView:
    """The view in the row of `source`. Its row's `report` saves searching every study for it."""
    out = Path(out)
    record, view = _find(out, source, report)
    masks = [read_mask(out / row["mask"], view) for row in record.lesions if row["source"] == source]
    found = OpenView(view=view, masks=masks, heatmap=None, heatmap_meaning="", heatmap_top=record.heatmap_top)
    for row in record.projections:
        if (row["source"], row["projection"]) == (source, view.main_projection) and "heatmap" in row:
            found.update(
                {"heatmap": read_image(out / row["heatmap"]).pixels, "heatmap_meaning": row["heatmap_meaning"]}
            )
    return found


def correct_outlines(out: str | Path, source: str, masks: Sequence[np.ndarray], report: str | None = None) -> list[Row]:
    """Replace a view's outlines for good, measure its study again, and return the study's short rows.

    The tables and the top report follow at once or, if the run is not finished, when it is.
    """
    out = Path(out)
    record, view = _find(out, source, report)
    if any(row["source"] == source and row["status"] == "unsuitable" for row in record.views):
        raise InputError(f"{source} is unsuitable for the model, so it has no outlines to correct.")
    with tables_lock(out):
        save_correction(out, view, masks)
        for row in record.lesions:
            if row["source"] == source:  # or an earlier edit of these files would be taken for the newer correction
                (out / row["mask"]).unlink(missing_ok=True)
        run = read_json(out / RUN_FILE)
        recipe = Recipe.of(out, Settings.load(out / RUN_FILE))
        if any(run["settings"][name] != value for name, value in plain(recipe.record()).items()):
            raise InputError(f"The correction is saved, but the model or preset has changed since the run in {out}.")
        rows = write_study(Task(record.folder, tuple(map(Input.from_record, record.inputs))), recipe)
        if _is_finished(out):
            with held_run(recipe, run["command"], run["settings"]["inputs"]) as held:
                held.publish(Index.load(out))
    return rows


def _is_finished(out: Path) -> bool:
    return (out / INDEX_FILE).exists() and read_json(out / RUN_FILE)["finished"]


def _find(out: Path, source: str, report: str | None) -> tuple[StudyRecord, View]:
    report = report or next((row["report"] for row in list_views(out) if row["source"] == source), None)
    record = StudyRecord.load(out, Path(report).parent.name) if report else None
    inputs = map(Input.from_record, record.inputs if record else ())
    given = next((each for each in inputs if each.entry.source == source and each.status == "ok"), None)
    if record is None or given is None:
        raise InputError(f"{out} has no finished results for {source}.")
    if given.entry.modality == "MR" or not given.entry.paths:
        raise InputError(f"{source} is not a planar view in a file. Its maps and masks are beside its report.")
    view = given.entry.read()
    if view.fingerprint != given.fingerprint:
        raise InputError(f"{source} has changed since it was analysed. Run the analysis again first.")
    return record, view
