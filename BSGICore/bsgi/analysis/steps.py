"""The steps that follow scoring, for one view: heatmaps, outlines with their measurements, and features."""

from dataclasses import dataclass, field

import numpy as np

from bsgi.analysis.corrections import read_correction
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.scoring import ScoredView
from bsgi.analysis.store import Row
from bsgi.errors import BSGIError, UnsuitableError
from bsgi.features import FeatureSettings, lesion_features
from bsgi.features.settings import SETTINGS_COLUMN, settings_cell
from bsgi.reading import View
from bsgi.segmentation import Breast, measure, segment


@dataclass(eq=False)
class Findings:
    """All that was found in one view. `row` is its row of `views.csv`."""

    view: View
    row: Row
    scored: ScoredView
    projection: str  # that is outlined
    heatmaps: dict[str, np.ndarray] = field(default_factory=dict)
    masks: list[np.ndarray] = field(default_factory=list)
    background: np.ndarray | None = None
    lesions: list[Row] = field(default_factory=list)


def run_steps(found: Findings, fingerprint: str, recipe: Recipe) -> None:
    settings, detection = recipe.settings, found.scored.detection
    if "heatmap" in settings.steps and recipe.model and detection:
        found.heatmaps = recipe.model.load().heatmaps(found.view, detection, settings.occlusion)
    corrected = read_correction(recipe.out, fingerprint)
    if "segment" not in settings.steps and corrected is None:
        return
    try:
        _outline(found, corrected, recipe)
    except UnsuitableError as error:
        if not detection:
            raise
        found.row["flags"].append(f"not outlined: {error}")
    if found.masks and (features := recipe.features):
        _add_features(found, features)


def _add_features(found: Findings, settings: FeatureSettings) -> None:
    pixels, spacing = found.view.projection(found.projection), found.view.geometry.spacing_mm
    measured = lesion_features(pixels, found.masks, spacing, settings, uptake=found.lesions)
    for row, values in zip(found.lesions, measured, strict=True):
        if isinstance(values, BSGIError):
            row["flags"] = [f"no features: {values}"]
        else:
            row |= {"flags": list(values.flags), **values, **row, SETTINGS_COLUMN: settings_cell(settings)}


def _outline(found: Findings, corrected: list[np.ndarray] | None, recipe: Recipe) -> None:
    if corrected is None:
        detection = found.scored.detection
        # Asking for occlusion changes the picture only: a model's own lesion map still places the outlines.
        heatmap = None if detection and detection.lesion_maps else found.heatmaps.get(found.projection)
        search = segment(
            found.view, recipe.settings.outlining, projection=found.projection, detection=detection, heatmap=heatmap
        )
        breast, masks = search.breast, search.masks
    else:
        breast, masks = Breast(found.view, found.projection), corrected
    measured = measure(breast, masks)
    origin = {"outline": "automatic" if corrected is None else "corrected"}
    found.masks, found.background = masks, measured.background
    found.row |= {**origin, **measured.view}
    found.lesions = [
        {"source": found.view.source, "rank": rank, **row, **origin} for rank, row in enumerate(measured.lesions, 1)
    ]
