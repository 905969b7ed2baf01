"""Going through a run's finished cases, even while it runs: listing them, opening one, and correcting its outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from bsgi.analysis.corrections import save_correction
from bsgi.analysis.inputs import StudyTask
from bsgi.analysis.run import held_run, tables_lock
from bsgi.analysis.settings import Settings
from bsgi.analysis.store import INDEX_FILE, StudyIndex, StudyRecord, finished_studies, listed_view
from bsgi.analysis.study import Analysis
from bsgi.core.files import plain, read_json
from bsgi.core.registry import MODALITIES
from bsgi.errors import InputError
from bsgi.reading import View, read_image, read_mask
from bsgi.runs import RUN_FILE
from bsgi.tables import Row


class OpenView(TypedDict):
    view: View
    masks: list[np.ndarray]
    heatmap: np.ndarray | None  # of the main projection
    heatmap_meaning: str
    heatmap_top: float


def list_views(out: str | Path) -> list[Row]:
    """A short row for each input that has been dealt with."""
    out = Path(out)
    records = StudyIndex.load(out).records(out) if _is_finished(out) else finished_studies(out)
    return [listed_view(row) for record in records for row in record.views]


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
        analysis = Analysis.of(out, Settings.load(out / RUN_FILE))
        if any(run["settings"][name] != value for name, value in plain(analysis.record()).items()):
            raise InputError(f"The correction is saved, but the model or preset has changed since the run in {out}.")
        task = StudyTask(record.folder, record.modality, MODALITIES[record.modality], tuple(record.entries()))
        rows: list[Row] = analysis.write_study(task)["views"]
        if _is_finished(out):
            with held_run(analysis, run["command"], run["settings"]["inputs"]) as held:
                held.publish(StudyIndex.load(out))
    return rows


def _is_finished(out: Path) -> bool:
    return (out / INDEX_FILE).exists() and read_json(out / RUN_FILE)["finished"]


def _find(out: Path, source: str, report: str | None) -> tuple[StudyRecord, View]:
    report = report or next((row["report"] for row in list_views(out) if row["source"] == source), None)
    record = StudyRecord.load(out, Path(report).parent.name) if report else None
    entries = record.entries() if record else []
    given = next((entry for entry in entries if entry.source == source and not entry.problem), None)
    if record is None or given is None:
        raise InputError(f"{out} has no finished results for {source}.")
    if MODALITIES[record.modality].is_large or not given.paths:
        raise InputError(f"{source} is not a planar view in a file. Its maps and masks are beside its report.")
    view = given.read()
    if view.fingerprint != given.fingerprint:
        raise InputError(f"{source} has changed since it was analysed. Run the analysis again first.")
    return record, view
