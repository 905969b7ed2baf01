"""The report of one study: a page that stands alone and prints."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi.models import ModelCard
from bsgi.reports.page import picture_uri, render
from bsgi.reports.view_pictures import grey_picture, heat_gradient, heat_picture, outline_path
from bsgi.segmentation import COLUMN_HELP

if TYPE_CHECKING:
    from bsgi.analysis.recipe import Recipe
    from bsgi.analysis.steps import Findings
    from bsgi.analysis.store import Row, StudyRecord

_LESION_FACTS = (
    *("area_mm2", "diameter_mm", "perpendicular_diameter_mm", "sphericity"),
    *("tbr_mean", "tbr_max", "tbr_high", "tbr_three_region", "cov", "mean_counts", "max_counts", "background_mean"),
    *("nipple_distance_mm", "chest_wall_distance_mm", "uptake", "depth_mm", "corrected_counts", "tissue_ratio"),
    *("conners_type", "conners_location", "conners_intensity", "conners_category"),
)
_UNCALIBRATED_FACTS = ("area_pixels", "diameter_pixels")
_BREAST_FACTS = ("lesion_count", "conners_background", "background_uptake", "left_right_ratio", "asymmetry_percent")


def gamma_page(record: "StudyRecord", findings: Sequence["Findings"], recipe: "Recipe", heatmap_meaning: str) -> str:
    ordered = sorted(findings, key=lambda found: (("R", "L", "").index(found.view.side), found.view.view))
    names = {found.view.source: f"{found.view.side} {found.view.view}" for found in findings}
    lesions = [row | {"partner": names.get(row["paired_source"])} for row in record.lesions]
    acquired = [found.view.acquired for found in findings if found.view.acquired]
    return render(
        "study.html",
        **_common(record, recipe, recipe.model.card if recipe.model else None, "Breast gamma study"),
        acquired=min(acquired, default=None),
        cameras=sorted({found.view.camera for found in findings} - {""}),
        simulated=any(found.view.simulated for found in findings),
        breasts=[row | {"facts": list(facts(row, _BREAST_FACTS))} for row in record.breasts],
        views=[_view(found, lesions, record.heatmap_top) for found in ordered],
        heatmap=any(found.heatmaps for found in findings)
        and {"meaning": heatmap_meaning, "top": record.heatmap_top, "gradient": heat_gradient()},
    )


def exam_page(record: "StudyRecord", result: Mapping[str, Any], recipe: "Recipe", card: ModelCard | None) -> str:
    from bsgi.mri.report import exam_section

    common = _common(record, recipe, card, "DCE-MRI exam")
    return render("study.html", **common, exam=exam_section(result, recipe.out))


def facts(row: Mapping[str, Any], names: Sequence[str]) -> Iterator[dict[str, Any]]:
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


def _common(record: "StudyRecord", recipe: "Recipe", card: ModelCard | None, kind: str) -> dict[str, Any]:
    patient = record.views[0]["patient"]
    return {
        "title": f"{kind}: {patient}" if patient else kind,
        "card": card,
        "settings": recipe.settings,
        "problems": [row for row in record.views if row["status"] != "ok"],
    }


def _view(found: "Findings", lesions: Sequence["Row"], heatmap_top: float) -> dict[str, Any]:
    view, detection = found.view, found.scored.detection
    rows, columns = view.heads[0].shape
    down, across = view.geometry.spacing_mm or (1, 1)
    projections = {
        name: {
            "grey": picture_uri(grey_picture(pixels)),
            "heat": name in found.heatmaps and picture_uri(heat_picture(found.heatmaps[name], heatmap_top)),
            "score": detection and detection.projection_scores[name],
        }
        for name, pixels in view.projections().items()
        if detection or name == found.projection
    }
    names = (*(() if view.geometry.spacing_mm else _UNCALIBRATED_FACTS), *_LESION_FACTS)
    return {
        "row": found.row,
        "size": (columns, rows),
        "aspect": columns * across / (rows * down),
        "outlined": found.projection,
        "projections": projections,
        "background": found.background is not None and outline_path(found.background),
        "outlines": [{"path": outline_path(mask), "label": _label_place(mask)} for mask in found.masks],
        "lesions": [row | {"facts": list(facts(row, names))} for row in lesions if row["source"] == view.source],
    }


def _label_place(mask: np.ndarray) -> tuple[float, float]:
    """Beside the outline, on the side of the image's middle, as shares of its width and height."""
    rows, columns = np.nonzero(mask)
    height, width = mask.shape
    across = (columns.max() + 1) / width + 0.04 if columns.mean() < width / 2 else columns.min() / width - 0.04
    return float(across), float(np.clip((rows.mean() + 0.5) / height, 0.04, 0.96))
