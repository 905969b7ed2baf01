"""A gamma study's part of the report."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

import numpy as np
from markupsafe import Markup

from bsgi.core.boxes import bounds
from bsgi.detection.hanging import NormalTissue, estimated_tissue, hanging_order, shared_window
from bsgi.detection.steps import Findings
from bsgi.reports.page import interval, number, render
from bsgi.reports.viewer import Outline, Pane, viewer
from bsgi.segmentation import COLUMN_HELP
from bsgi.tables import Row
from bsgi.visits.modality import Visit
from bsgi.visits.results import VisitResult

_SIDES = {"R": "Right", "L": "Left", "": "Side unknown,"}
_PROJECTIONS = {"mean": "Mean of the heads", "top": "Head 1", "bottom": "Head 2", "geometric_mean": "Geometric mean"}
_LESION_FACTS = (
    *("score", "diameter_mm", "perpendicular_diameter_mm", "tbr_mean", "tbr_max", "nipple_distance_mm", "depth_mm"),
    "washout_percent",
    *("conners_type", "conners_location", "conners_intensity", "conners_category"),
)
_FURTHER_FACTS = (
    *("area_mm2", "sphericity", "chest_wall_distance_mm", "tbr_high", "tbr_three_region", "cov"),
    *("mean_counts", "max_counts", "background_mean", "uptake", "corrected_counts", "tissue_ratio"),
    "tbr_mean_delayed_over_early",
)
_UNCALIBRATED_FACTS = ("diameter_pixels", "area_pixels")
_BREAST_FACTS = ("lesion_count", "conners_background", "background_uptake", "left_right_ratio")
_HELP = {"score": ("Score", "How suspicious this outline is, from 0 to 1")} | COLUMN_HELP


def gamma_section(
    result: VisitResult,
    findings: Sequence[Findings],
    same_lesion: Sequence[Sequence[Row]],
    visit: Visit,
    heatmap_meaning: str,
) -> Markup:
    order = hanging_order([found.view for found in findings])
    rows = [
        each.row() | {"name": _name(found.view.side, found.view.view, found.view.phase), "found": found}
        for found, each in zip(findings, result.views, strict=True)
    ]
    views = [rows[index] for index in order if isinstance(index, int)]
    lesions = _lesions([each.row() for each in result.outlines], same_lesion, views)
    labels = {(row["source"], row["rank"]): label for label, outlines in lesions.items() for row in outlines}
    breasts = [each.row() | {"facts": _facts([each.measures], _BREAST_FACTS)} for each in result.breasts]
    return render(
        "detection/templates/gamma.html",
        card=visit.model.card if visit.model and any(row["score"] is not None for row in rows) else None,
        acquired=min(filter(None, (found.view.acquired for found in findings)), default=None),
        cameras=sorted({found.view.camera for found in findings} - {""}),
        simulated=any(found.view.simulated for found in findings),
        viewer=_viewer(rows, order, labels, heatmap_meaning, result.heatmap_top),
        breasts=sorted(breasts, key=lambda row: (row["phase"].startswith("delayed"), row["phase"], row["side"] != "R")),
        views=views,
        lesions=[_lesion(label, outlines) for label, outlines in lesions.items()],
        sides=_SIDES,
        projections=_PROJECTIONS if any(len(found.view.heads) > 1 for found in findings) else {},
    )


def _name(side: str, view: str, phase: str) -> str:
    return f"{_SIDES[side]} {view or 'view unknown'}{f', {phase}' if phase else ''}"


def _lesions(
    outlines: Sequence[Row], same_lesion: Sequence[Sequence[Row]], views: Sequence[Row]
) -> dict[str, list[Row]]:
    """The outlines of each lesion, under a letter that marks it in every view."""
    lesion_of = {(row["source"], row["rank"]): at for at, rows in enumerate(same_lesion) for row in rows}
    groups: dict[object, list[Row]] = {}
    for view in views:
        for row in (row for row in outlines if row["source"] == view["source"]):
            key = row["source"], row["rank"]
            groups.setdefault(lesion_of.get(key, key), []).append(row | {"seen_in": view})
    letters = len(ascii_uppercase)
    return {ascii_uppercase[at % letters] * (at // letters + 1): rows for at, rows in enumerate(groups.values())}


def _lesion(label: str, outlines: Sequence[Row]) -> Row:
    sizes = _UNCALIBRATED_FACTS if any(row.get("diameter_mm") is None for row in outlines) else ()
    facts, further = _facts(outlines, (*sizes, *_LESION_FACTS)), _facts(outlines, _FURTHER_FACTS)
    return {"label": label, "outlines": outlines, "facts": facts, "further": further}


def _facts(rows: Sequence[Row], names: Sequence[str]) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """The label, meaning and cells of what is known. The lexicon's fields are there even when empty, to fill in."""
    return [
        (_HELP[name][0], _HELP[name][1], [_cell(row, name) for row in rows])
        for name in names
        if any(row.get(name) is not None or (name.startswith("conners_") and name in row) for row in rows)
    ]


def _cell(row: Row, name: str) -> tuple[str, str]:
    """A value, and its interval or the reason why it is no measurement."""
    value, low, high = row.get(name), row.get(f"{name}_ci95_low"), row.get(f"{name}_ci95_high")
    if value is None and name.startswith("conners_"):
        return "", ""
    note = "" if low is None or high is None else interval((low, high), None)
    if name == "depth_mm" and row.get("depth_clipped"):
        note = "clipped at the breast's thickness" if value else "clipped at the breast's surface"
    elif name == "depth_mm" and note and (low == 0 or high == row["seen_in"]["found"].view.thickness_mm):
        note += ", clipped to the breast"
    return number(value, 2 if name == "score" else None), note


def _viewer(
    rows: Sequence[Row],
    order: Sequence[int | tuple[str, str, str]],
    labels: dict[tuple[str, int], str],
    meaning: str,
    heat_top: float,
) -> Markup:
    tissues = {index: _tissue(row["found"]) for index, row in enumerate(rows) if row["found"].shown}
    if not tissues:
        return Markup()
    shown = [rows[index]["found"].view for index in tissues]
    units, white, unit = shared_window(shown, [tissue.level for tissue in tissues.values()])
    panes = {
        index: _pane(rows[index], labels, normal, tissue.wall)
        for (index, tissue), normal in zip(tissues.items(), units, strict=True)
    }
    hung = [
        panes.get(index) or Pane(rows[index]["name"], caption=f"Not shown: {rows[index]['status']}")
        if isinstance(index, int)
        else Pane(_name(*index), caption="No image")
        for index in order
    ]
    # Even an outline hides a small lesion's margin, so the page opens with labels alone.
    return viewer(
        hung,
        (0, white),
        unit=unit,
        columns=min(len(hung), 4),
        heat_meaning=meaning,
        heat_top=heat_top,
        shown=("labels",),
    )


def _tissue(found: Findings) -> NormalTissue:
    if found.measured and (level := found.measured.view["background_mean"]):
        return NormalTissue(level, found.measured.view["chest_wall"] or "")
    return estimated_tissue(found.shown or found.view)


def _pane(row: Row, labels: dict[tuple[str, int], str], normal: float, wall: str) -> Pane:
    found: Findings = row["found"]
    view = found.shown or found.view
    projections = view.projections()
    names = sorted(projections, key=lambda name: name != found.projection)
    pane = Pane(
        row["name"],
        {_PROJECTIONS.get(name, ""): projections[name] / np.float32(normal) for name in names},
        view.geometry.spacing_mm,
        [Outline(mask, labels.get((row["source"], rank), "")) for rank, mask in enumerate(found.masks, 1)],
        {_PROJECTIONS.get(name, ""): heatmap for name, heatmap in found.heatmaps.items()},
        background=found.measured.background if found.measured else None,
    )
    field = bounds(np.any([*view.heads, *found.masks], axis=0))  # without the padding round the camera's field
    pane = (pane.cropped(field) if view.are_counts and field[0].stop else pane).hung(view.side, wall)
    notes = (f"{found.outline} outlines" if found.outline in ("corrected", "given") else "", pane.caption)
    score = "" if row["score"] is None else f"score {number(row['score'], 2)}, {row['band']}"
    return replace(pane, caption=" · ".join(filter(None, (score, *notes))))
