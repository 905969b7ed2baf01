"""Planar gamma views in `bsgi analyze`: a visit's scores, files and results."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import ClassVar

import numpy as np

from bsgi.cohorts import attempt
from bsgi.core.files import slug
from bsgi.core.flags import Flag
from bsgi.core.progress import Update
from bsgi.detection.hanging import WHITE_AT
from bsgi.detection.report import gamma_section
from bsgi.detection.scoring import ScoredView, breasts_of, heatmap_top, score_views
from bsgi.detection.steps import Findings, find, outline_settings, with_features
from bsgi.errors import InstallationError
from bsgi.features import preset_settings
from bsgi.models.chosen import ChosenModel
from bsgi.models.runtime import has_torch
from bsgi.reading import Entry, Segment, View, write_nrrd
from bsgi.reports.view_pictures import write_thumbnail
from bsgi.segmentation.relations import BreastKey, Related, breast_key, relate
from bsgi.segmentation.washout import washout
from bsgi.tables import Row
from bsgi.visits.modality import Modality, Visit
from bsgi.visits.options import Options
from bsgi.visits.results import BreastImage, BreastResult, OutlineResult, ProjectionResult, ViewResult, VisitResult

_NO_SIDE = Flag("side_unknown", "side unknown: in neither breast's score")
_UNREAD = Flag("view_unread", "a view could not be read")
_SECONDS_AN_OCCLUSION, _SECONDS_BY_PLAIN_PASSES = 2.0, 50.0  # for the projections of one view


class Gamma(Modality):
    title = "Breast gamma study"
    task = "detector"
    followed_measures = ("diameter_mm", "area_mm2", "tbr_mean", "tbr_max", "uptake")
    # From simulated visits: benchmarks/accuracy/following.py
    repeatability: ClassVar = {"area_mm2": 0.28, "tbr_mean": 0.12, "tbr_max": 0.12, "uptake": 0.14}
    image_meaning = "Counts over normal tissue"

    def owns(self, entry: Entry) -> bool:
        return True

    def check(self, options: Options) -> None:
        outline_settings(options)
        if options.dicom_seg and not find_spec("highdicom"):  # which pip leaves out on Python 3.14
            raise InstallationError(
                "Writing DICOM SEG needs highdicom. Run: pip install --no-deps highdicom typing_extensions"
            )
        if "features" in options.steps:
            preset_settings(options.preset)

    def seconds_an_entry(self, options: Options, model: ChosenModel | None) -> float:
        occludes = "heatmap" in options.steps and model and (options.occlusion or model.card.recipe == "thesis")
        seconds = _SECONDS_AN_OCCLUSION if has_torch() else _SECONDS_BY_PLAIN_PASSES
        return seconds if occludes else super().seconds_an_entry(options, model)

    def analyze(self, visit: Visit) -> VisitResult:
        views = [entry.read() for entry in visit.entries]
        scores, breasts, meaning = _scores(views, visit)
        findings = []
        for done, inputs in enumerate(zip(visit.entries, views, scores, strict=True)):
            visit.progress(Update("Analysing views", done, len(views)))
            findings.append(find(*inputs, visit))
        findings = with_features(findings, visit)
        results = [_view_result(found, visit) for found in findings]
        outlines = [outline for found in findings for outline in _outline_results(found, visit)]
        related = relate([each.row() for each in results], [each.row() for each in outlines])
        _add_washout(findings, related)
        tops = [
            heatmap_top(found.scored.detection, visit.options.occlusion, found.heatmaps.values())
            for found in findings
            if found.scored.detection
        ]
        result = VisitResult(
            views=results,
            breasts=[_breast_result(breast, related.breasts, visit) for breast in breasts],
            outlines=[replace(each, measures=row) for each, row in zip(outlines, related.lesions, strict=True)],
            projections=[each for found in findings for each in _projection_results(found, meaning, visit)],
            heatmap_top=max(tops, default=1.0),
            images=[image for found in findings if (image := _breast_image(found, visit))],
        )
        return replace(result, sections=[gamma_section(result, findings, related.same_lesion, visit, meaning)])

    def follow(self, views: list[Row], lesions: list[Row], breasts: list[Row]) -> None:
        related = relate(views, lesions)
        for row, compared in zip(lesions, related.lesions, strict=True):
            row |= compared
        for row in breasts:
            row |= related.breasts.get(breast_key(row), {})


GAMMA = Gamma()


def _scores(views: Sequence[View], visit: Visit) -> tuple[list[ScoredView], list[BreastResult], str]:
    """Each view's score, each breast's, and what the heatmaps mean."""
    status, reason = "ok", ""
    if visit.model:
        if (outcome := attempt(score_views, views, visit.model, visit.options)).ok:
            return outcome.value.views, outcome.value.breast_results, outcome.value.heatmap_meaning
        status, reason = outcome.status, outcome.reason
    unscored = [ScoredView(status, reason, view.flags) for view in views]
    return unscored, [BreastResult(identity) for identity, _ in breasts_of(views)], ""


def _file(found: Findings, ending: str, visit: Visit) -> str:
    stem = "-".join(filter(None, (found.view.side, slug(found.view.view), found.entry.fingerprint[:8])))
    return visit.file(stem + ending)


def _view_result(found: Findings, visit: Visit) -> ViewResult:
    view, scored = found.view, found.scored
    spacing = view.geometry.spacing_mm or (None, None)
    measures: Row = {
        "projection_spread": scored.detection and scored.detection.projection_spread,
        "flip_spread": scored.detection and scored.detection.flip_spread,
        "camera": view.camera,
        "simulated_image": view.simulated,
        "heads": len(view.heads),
        "counts": sum(view.counts_per_detector) if view.are_counts else None,
        "row_spacing_mm": spacing[0],
        "column_spacing_mm": spacing[1],
    }
    if found.measured:
        measures |= {"outline": found.outline, **found.measured.view}
    thumbnail = None
    if found.shown:
        thumbnail = _file(found, ".png", visit)
        white = WHITE_AT * (measures.get("background_mean") or 0) or None
        write_thumbnail(visit.out / thumbnail, found.shown.projection(found.projection), found.masks, white)
    flags = scored.flags if view.side else (*scored.flags, _NO_SIDE)
    return ViewResult(found.entry, scored.status, scored.reason, scored.score, scored.band, flags, thumbnail, measures)


def _breast_image(found: Findings, visit: Visit) -> BreastImage | None:
    if not (found.measured and found.shown):
        return None
    path, (landmark, steps_mm) = _file(found, "-counts.nrrd", visit), found.measured.frame or ((), ())
    write_nrrd(visit.out / path, found.shown.projection(found.projection), found.view.geometry)
    tissue = found.measured.view.background_mean.value or found.measured.uptake.breast.level
    return BreastImage(found.entry, path, tissue, tuple(landmark), steps_mm, normal=1.0)


def _add_washout(findings: Sequence[Findings], related: Related) -> None:
    """A delayed outline's row has the washout until its own time, and the early one's that until the first."""
    by_source = {found.entry.source: found for found in findings}
    later = sorted((found for found in findings if found.view.phase.startswith("delayed")), key=lambda f: f.view.phase)
    for rows in related.same_lesion:
        for row in (row for row in rows if row["phase"] == "early"):
            early = by_source[row["source"]]
            for delayed in reversed(later):
                if early.measured and delayed.measured and _is_same_view(early.view, delayed.view):
                    partner = next((each for each in rows if each["source"] == delayed.entry.source), {})
                    centre = (partner["centre_row"], partner["centre_column"]) if partner else None
                    cells = washout(early.measured, delayed.measured, early.masks[row["rank"] - 1], centre)
                    row |= cells
                    partner |= cells


def _is_same_view(one: View, other: View) -> bool:
    return bool(one.view) and (one.side, one.view) == (other.side, other.view)


def _breast_result(breast: BreastResult, related: dict[BreastKey, Row], visit: Visit) -> BreastResult:
    measures = related.get(breast_key(breast.row()), {})
    lacks_a_view = any(entry.side == breast.identity.side and not entry.fingerprint for entry in visit.unread)
    flags = (*breast.flags, _UNREAD) if lacks_a_view else breast.flags
    return replace(breast, flags=flags, measures=breast.measures | measures)


def _projection_results(found: Findings, meaning: str, visit: Visit) -> list[ProjectionResult]:
    results = []
    for projection, score in found.scored.detection.projection_scores.items() if found.scored.detection else ():
        cells: Row = {}
        if (heatmap := found.heatmaps.get(projection)) is not None and visit.model:
            path = _file(found, f"-heatmap-{projection}.nrrd", visit)
            notes = {"BSGI_meaning": meaning, "BSGI_caveat": visit.model.card.caveat}
            write_nrrd(visit.out / path, heatmap.astype(np.float32), found.view.geometry, notes)
            peak_row, peak_column = map(int, np.unravel_index(heatmap.argmax(), heatmap.shape))
            cells = {"heatmap": path, "heatmap_meaning": meaning, "heatmap_max": float(heatmap.max())}
            cells |= {"peak_row": peak_row, "peak_column": peak_column}
        results.append(ProjectionResult(found.entry, projection, score, cells))
    return results


def _outline_results(found: Findings, visit: Visit) -> list[OutlineResult]:
    results = []
    for index, measures in enumerate(found.measured.lesions if found.measured else ()):
        path = _file(found, f"-lesion-{index + 1}.nrrd", visit)
        write_nrrd(visit.out / path, found.masks[index], found.view.geometry, {"BSGI_caveat": "For research use."})
        features, flags = found.features[index] if found.features else ({}, ())
        cells = {**measures, **features, **measures, "simulated_image": found.view.simulated}
        cells["scanner"] = found.view.camera
        result = OutlineResult(found.entry, index + 1, path, flags, cells, _score(found, found.masks[index]))
        if found.given:
            result = replace(result, origin=found.given[index].origin, lesion_id=found.given[index].lesion_id)
        results.append(replace(result, centre=(measures.centre_row, measures.centre_column)))
    if visit.options.dicom_seg and found.masks and found.shown:
        _write_seg(found, found.shown, visit)
    return results


def _score(found: Findings, mask: np.ndarray) -> float | None:
    """The highest value of the detector's lesion map in the outline, if the model has such a map."""
    maps = found.scored.detection.lesion_maps if found.scored.detection else {}
    return float(maps[found.projection][mask].max()) if found.projection in maps else None


def _write_seg(found: Findings, shown: View, visit: Visit) -> None:
    from bsgi.segmentation.dicom_seg import IMAGE_NAME, SEG_NAME, write_dicom_seg

    files = [visit.out / _file(found, f"-dicom/{name}", visit) for name in (IMAGE_NAME, SEG_NAME)]
    for left_by_a_kill in files:
        left_by_a_kill.unlink(missing_ok=True)
    segments = [Segment(f"Lesion {rank}", mask) for rank, mask in enumerate(found.masks, 1)]
    automatic, sources = found.outline == "automatic", found.entry.paths
    write_dicom_seg(files[0].parent, shown, segments, sources=sources, projection=found.projection, automatic=automatic)
