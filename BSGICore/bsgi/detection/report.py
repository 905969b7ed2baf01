"""A gamma study's part of the report."""

from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup

from bsgi.detection.steps import Findings
from bsgi.reports.page import picture_uri, render
from bsgi.reports.view_pictures import grey_picture, heat_gradient, heat_picture, outline_path
from bsgi.segmentation import COLUMN_HELP
from bsgi.tables import Row
from bsgi.visits.modality import Visit
from bsgi.visits.results import VisitResult

_LESION_FACTS = (
    *("area_mm2", "diameter_mm", "perpendicular_diameter_mm", "sphericity"),
    *("tbr_mean", "tbr_max", "tbr_high", "tbr_three_region", "cov", "mean_counts", "max_counts", "background_mean"),
    *("nipple_distance_mm", "chest_wall_distance_mm", "uptake", "depth_mm", "corrected_counts", "tissue_ratio"),
    *("conners_type", "conners_location", "conners_intensity", "conners_category"),
)
_UNCALIBRATED_FACTS = ("area_pixels", "diameter_pixels")
_BREAST_FACTS = ("lesion_count", "conners_background", "background_uptake", "left_right_ratio", "asymmetry_percent")


def gamma_section(result: VisitResult, findings: Sequence[Findings], visit: Visit, heatmap_meaning: str) -> Markup:
    names = {found.view.source: f"{found.view.side} {found.view.view}" for found in findings}
    lesions = [each.row() | {"partner": names.get(each.measures["paired_source"])} for each in result.outlines]
    views = [
        _view(found, each.row(), lesions, result.heatmap_top)
        for found, each in sorted(zip(findings, result.views, strict=True), key=lambda pair: _hanging_order(pair[0]))
    ]
    return render(
        "detection/templates/gamma.html",
        card=visit.model and visit.model.card,
        settings=visit.options,
        acquired=min(filter(None, (found.view.acquired for found in findings)), default=None),
        cameras=sorted({found.view.camera for found in findings} - {""}),
        simulated=any(found.view.simulated for found in findings),
        breasts=[each.row() | {"facts": list(facts(each.measures, _BREAST_FACTS))} for each in result.breasts],
        views=views,
        heatmap=any(found.heatmaps for found in findings)
        and {"meaning": heatmap_meaning, "top": result.heatmap_top, "gradient": heat_gradient()},
    )


def _hanging_order(found: Findings) -> tuple[bool, str, int, str]:
    view = found.view
    return view.phase.startswith("delayed"), view.phase, ("R", "L", "").index(view.side), view.view


def facts(row: Row, names: Sequence[str]) -> Iterator[dict[str, object]]:
    """What is known of `names`, labelled. The lexicon's fields are there even when empty, for a reader to fill in."""
    for name in names:
        if row.get(name) is not None or (name.startswith("conners_") and name in row):
            label, meaning = COLUMN_HELP[name]
            interval = row.get(f"{name}_ci95_low"), row.get(f"{name}_ci95_high")
            yield {
                "label": label,
                "meaning": meaning,
                "value": row[name],
                "interval": None not in interval and interval,
            }


def _view(found: Findings, row: Row, lesions: Sequence[Row], heatmap_top: float) -> dict[str, object]:
    view, detection = found.view, found.scored.detection
    rows, columns = view.heads[0].shape
    down, across = view.geometry.spacing_mm or (1, 1)
    projections = {
        name: {
            "grey": picture_uri(grey_picture(pixels)),
            "heat": name in found.heatmaps and picture_uri(heat_picture(found.heatmaps[name], heatmap_top)),
            "score": detection and detection.projection_scores[name],
        }
        for name, pixels in (found.shown.projections().items() if found.shown else ())
        if detection or name == found.projection
    }
    names = (*(() if view.geometry.spacing_mm else _UNCALIBRATED_FACTS), *_LESION_FACTS)
    return {
        "row": row,
        "size": (columns, rows),
        "aspect": columns * across / (rows * down),
        "outlined": found.projection,
        "projections": projections,
        "background": found.measured and outline_path(found.measured.background),
        "outlines": [{"path": outline_path(mask), "label": _label_place(mask)} for mask in found.masks],
        "lesions": [each | {"facts": list(facts(each, names))} for each in lesions if each["source"] == view.source],
    }


def _label_place(mask: np.ndarray) -> tuple[float, float]:
    """Beside the outline, on the side of the image's middle, as shares of its width and height."""
    rows, columns = np.nonzero(mask)
    height, width = mask.shape
    across = (columns.max() + 1) / width + 0.04 if columns.mean() < width / 2 else columns.min() / width - 0.04
    return float(across), float(np.clip((rows.mean() + 0.5) / height, 0.04, 0.96))
