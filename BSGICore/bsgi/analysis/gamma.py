"""A study of planar gamma views: every step, its files and its rows."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bsgi.analysis.inputs import Input
from bsgi.analysis.plan import Task, slug
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.scoring import ScoredView, heatmap_top, score_views
from bsgi.analysis.steps import Findings, run_steps
from bsgi.analysis.store import STUDIES, Row, StudyRecord
from bsgi.analysis.study_page import gamma_page
from bsgi.cohorts import attempt
from bsgi.core.progress import Progress, Update
from bsgi.reading import Segment, View, group_studies, write_nrrd
from bsgi.reports.view_pictures import write_thumbnail
from bsgi.segmentation import relate

_NO_SIDE = "side unknown: in neither breast's score"


def analyze_gamma_task(task: Task, recipe: Recipe, record: StudyRecord, progress: Progress) -> tuple[str, list[str]]:
    """Fill `record`, and return the report and the names of the files that were written."""
    views = {each.fingerprint: each.entry.read() for each in task.inputs if each.status == "ok"}
    scores, breasts, meaning = _scores(list(views.values()), recipe)
    scored = dict(zip(views.values(), scores, strict=True))
    findings: list[Findings] = []
    files = []
    for each in task.inputs:
        if each.status != "ok":
            record.views.append(each.row())
            continue
        progress(Update("Analysing views", len(findings), len(views)))
        view = views[each.fingerprint]
        found = _findings(each, view, scored[view], recipe)
        name = "-".join(filter(None, (view.side, slug(view.view), each.fingerprint[:8])))
        stem = f"{STUDIES}/{task.folder}/{name}"
        files += _write_view(found, stem, meaning, recipe, record)
        if recipe.settings.dicom_seg and found.masks:
            files += _write_seg(found, each.entry.paths, f"{stem}-dicom", recipe.out)
        findings.append(found)
    unread = {(each.patient, each.study, each.side) for each in task.inputs if not each.fingerprint}
    for row in breasts:
        if (row["patient"], row["study"], row["side"]) in unread:
            row["flags"] = [*row.get("flags", ()), "a view could not be read"]
    mapped = [(found.scored.detection, found.heatmaps.values()) for found in findings]
    tops = [heatmap_top(detection, recipe.settings.occlusion, maps) for detection, maps in mapped if detection]
    record.heatmap_top = max(tops, default=1.0)
    related = relate(record.views, record.lesions)
    record.lesions = related.lesions
    record.breasts = [row | related.breasts.get((row["patient"], row["study"], row["side"]), {}) for row in breasts]
    return gamma_page(record, findings, recipe, meaning), files


def _scores(views: Sequence[View], recipe: Recipe) -> tuple[list[ScoredView], list[Row], str]:
    """Each view's score, each breast's row, and what the heatmaps mean."""
    unscored = ScoredView()
    if recipe.model:
        outcome = attempt(score_views, views, recipe.model, recipe.settings)
        if outcome.ok:
            return outcome.value.views, outcome.value.breasts, outcome.value.heatmap_meaning
        unscored = ScoredView(outcome.status, outcome.reason)
    breasts = [
        {"patient": study.patient, "study": study.study, "side": side}
        for study in group_studies(views)
        for side in study.breasts
    ]
    return [unscored] * len(views), breasts, ""


def _findings(given: Input, view: View, scored: ScoredView, recipe: Recipe) -> Findings:
    detection, spacing = scored.detection, view.geometry.spacing_mm or (None, None)
    row = given.row() | {
        "status": scored.status,
        "reason": scored.reason,
        "score": scored.score,
        "band": scored.band,
        "flags": [*(scored.flags or view.flags), *given.flags, *([] if view.side else [_NO_SIDE])],
        "projection_spread": detection and detection.projection_spread,
        "flip_spread": detection and detection.flip_spread,
        "camera": view.camera,
        "simulated_image": view.simulated,
        "heads": len(view.heads),
        "counts": sum(view.counts_per_detector) if view.are_counts else None,
        "row_spacing_mm": spacing[0],
        "column_spacing_mm": spacing[1],
    }
    found = Findings(view, row, scored, recipe.settings.projection if len(view.heads) > 1 else view.main_projection)
    if scored.status == "ok" and not (outcome := attempt(run_steps, found, given.fingerprint, recipe)).ok:
        row |= {"status": outcome.status, "reason": outcome.reason}
    return found


def _write_view(found: Findings, stem: str, meaning: str, recipe: Recipe, record: StudyRecord) -> list[str]:
    view, detection = found.view, found.scored.detection
    whose = {name: found.row[name] for name in ("patient", "study", "side", "view")}
    files = [f"{stem}.png"]
    write_thumbnail(recipe.out / files[0], view.projection(found.projection), found.masks)
    record.views.append(found.row | {"thumbnail": files[0], "caveat": recipe.caveat})
    for projection, score in detection.projection_scores.items() if detection else ():
        row = {"source": view.source, "projection": projection, **whose, "score": score}
        if (heatmap := found.heatmaps.get(projection)) is not None:
            files.append(f"{stem}-heatmap-{projection}.nrrd")
            notes = {"BSGI_meaning": meaning, "BSGI_caveat": recipe.caveat}
            write_nrrd(recipe.out / files[-1], heatmap.astype(np.float32), view.geometry, notes)
            peak_row, peak_column = np.unravel_index(heatmap.argmax(), heatmap.shape)
            row |= {"heatmap": files[-1], "heatmap_meaning": meaning, "heatmap_max": float(heatmap.max())}
            row |= {"peak_row": int(peak_row), "peak_column": int(peak_column)}
        record.projections.append(row)
    for mask, row in zip(found.masks, found.lesions, strict=True):
        files.append(f"{stem}-lesion-{row['rank']}.nrrd")
        write_nrrd(recipe.out / files[-1], mask, view.geometry, {"BSGI_caveat": "For research use."})
        record.lesions.append(row | {"mask": files[-1]} | whose)
    return files


def _write_seg(found: Findings, sources: Sequence[Path], folder: str, out: Path) -> list[str]:
    from bsgi.segmentation.dicom_seg import IMAGE_NAME, SEG_NAME, write_dicom_seg

    files = [f"{folder}/{name}" for name in (IMAGE_NAME, SEG_NAME)]
    for left_by_a_kill in files:
        (out / left_by_a_kill).unlink(missing_ok=True)
    segments = [Segment(f"Lesion {rank}", mask) for rank, mask in enumerate(found.masks, 1)]
    automatic = found.row["outline"] == "automatic"
    write_dicom_seg(
        out / folder, found.view, segments, sources=sources, projection=found.projection, automatic=automatic
    )
    return files
