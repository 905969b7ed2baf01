"""Measure one view and its outlines. `COLUMN_HELP` says what each field means; None is not known."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from bsgi.core.records import Record, WithInterval, known
from bsgi.features.contours import ContourShape, mask_contour
from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.grid import Point, centre
from bsgi.features.uptake.ratios import Uptake, background_region, checked_mask
from bsgi.segmentation import lexicon
from bsgi.segmentation.conjugate import conjugate_view
from bsgi.segmentation.frame import breast_frame
from bsgi.segmentation.lacking import not_measured
from bsgi.visits.frame import BreastFrame


@dataclass(frozen=True, eq=False)
class LesionMeasurements(Record):
    projection: str
    area_pixels: int
    area_mm2: float | None
    diameter_pixels: float
    diameter_mm: float | None
    perpendicular_diameter_mm: float | None
    perimeter_mm: float | None
    sphericity: float
    convexity: float
    mean_counts: float | None
    max_counts: float | None
    background_mean: float | None
    tbr_mean: WithInterval
    tbr_max: WithInterval
    tbr_high: WithInterval
    tbr_three_region: WithInterval
    cov: WithInterval
    centre_row: float
    centre_column: float
    nipple_distance_mm: float | None
    chest_wall_distance_mm: float | None
    wall_to_nipple_share: float | None
    nipple_line_offset_mm: float | None
    behind_nipple_mm: float | None
    beside_midline_mm: float | None
    uptake: WithInterval
    depth_mm: WithInterval
    depth_clipped: bool | None
    corrected_counts: WithInterval
    tissue_ratio: WithInterval
    hot_pixels: int
    dead_pixels: int
    conners_type: str | None
    conners_location: str | None
    conners_intensity: str | None
    conners_category: str | None  # only a reader gives it
    not_measured: str | None


@dataclass(frozen=True, eq=False)
class ViewMeasurements(Record):
    lesion_count: int
    acquired: str | None  # ISO 8601
    chest_wall: str | None
    hot_pixels: int
    dead_pixels: int
    background_region: str
    background_pixels: int
    background_mean: WithInterval
    background_rate: WithInterval
    background_uptake: WithInterval
    gland_to_fat: WithInterval
    conners_background: str | None


@dataclass(frozen=True, eq=False)
class Measurements:
    lesions: list[LesionMeasurements]
    view: ViewMeasurements
    background: np.ndarray  # the mask of the region that the ratios rest on
    uptake: Uptake
    frame: BreastFrame | None


def measure(
    breast: Breast, masks: Sequence[np.ndarray], background: np.ndarray | None = None, nipple: Point | None = None
) -> Measurements:
    """Measure the size, uptake and place of each outline in a gamma view.

    Args:
        breast: The `breast` of what `segment` returned, or `Breast(view)`.
        masks: A (rows, columns) mask for each lesion.
        background: A mask of normal tissue, in place of the automatic one.
        nipple: Its (row, column), in place of the tip of the breast.

    Example:
        >>> measure(found.breast, found.masks).lesions[0].diameter_mm
    """
    masks = [checked_mask(mask, breast, f"Mask {number}") for number, mask in enumerate(masks, 1)]
    lesions = np.any([np.zeros(breast.grid.shape, bool), *masks], axis=0)
    if background is None:
        origin, region = "automatic", background_region(breast, lesions)
    else:
        origin, region = "user", checked_mask(background, breast, "The background region") & ~lesions
    uptake, frame = Uptake(breast, region), breast_frame(breast, nipple)
    measured = [_measure_lesion(uptake, mask, lesions & ~mask, nipple or breast.nipple, frame) for mask in masks]
    return Measurements(measured, _measure_view(uptake, len(masks), origin), region, uptake, frame)


def _measure_lesion(
    uptake: Uptake, mask: np.ndarray, others: np.ndarray, nipple: Point | None, frame: BreastFrame | None
) -> LesionMeasurements:
    breast, grid = uptake.breast, uptake.breast.grid
    mm = 1.0 if grid.calibrated else nan  # the nominal size of an uncalibrated image is never reported
    contour, pixels, middle = mask_contour(mask), int(mask.sum()), centre(mask)
    shape = ContourShape(contour * grid.mm)
    (longest, across), convexity = shape.diameters(), shape.convexity
    from_nipple = grid.between(middle, nipple) * mm if nipple else nan
    from_wall = float(breast.wall_distance(middle)) if breast.wall else nan
    share = offset = nan
    if breast.wall and nipple and breast.wall_distance(nipple) > 0:
        beside = 1 - EDGES[breast.wall][0]
        share = from_wall / float(breast.wall_distance(nipple))
        offset = (middle[beside] - nipple[beside]) * grid.mm[beside]
    behind, beside_midline = frame.place_of(middle) if frame else (nan, nan)
    mean, ratios = uptake.mean(mask), uptake.ratios(mask)
    depth, depth_clipped, corrected_counts, tissue_excess = conjugate_view(uptake, mask, others)
    return LesionMeasurements(
        projection=breast.projection,
        area_pixels=pixels,
        area_mm2=known(pixels * grid.pixel_area * mm),
        diameter_pixels=ContourShape(contour).diameters()[0],
        diameter_mm=known(longest * mm),
        perpendicular_diameter_mm=known(across * mm),
        perimeter_mm=known(shape.perimeter * mm),
        sphericity=shape.sphericity,
        convexity=convexity,
        mean_counts=known(mean.value),
        max_counts=known(uptake.maximum(mask).value),
        background_mean=known(uptake.background.value),
        centre_row=middle[0],
        centre_column=middle[1],
        nipple_distance_mm=known(from_nipple),
        chest_wall_distance_mm=known(from_wall * mm),
        wall_to_nipple_share=known(share),
        nipple_line_offset_mm=known(offset * mm),
        behind_nipple_mm=known(behind),
        beside_midline_mm=known(beside_midline),
        uptake=uptake.per_dose(mean).with_interval(),
        depth_mm=depth,
        depth_clipped=depth_clipped,
        corrected_counts=corrected_counts.with_interval(),
        tissue_ratio=tissue_excess.with_interval(offset=1),
        hot_pixels=int((breast.hot & mask).sum()),
        dead_pixels=int((breast.dead & mask).sum()),
        conners_type=lexicon.lesion_type(convexity),
        conners_location=lexicon.location(share, from_nipple),
        conners_intensity=lexicon.intensity(ratios["tbr_high"].value),
        conners_category=None,
        not_measured=not_measured(uptake, nipple is not None, depth.value is not None),
        **{name: ratio.with_interval() for name, ratio in ratios.items()},
    )


def _measure_view(uptake: Uptake, lesion_count: int, background_origin: str) -> ViewMeasurements:
    breast, acquired = uptake.breast, uptake.breast.view.acquired
    gland_to_fat = lexicon.gland_to_fat(uptake).with_interval()
    return ViewMeasurements(
        lesion_count=lesion_count,
        acquired=acquired.isoformat(timespec="seconds") if acquired else None,
        chest_wall=breast.wall or None,
        hot_pixels=int(breast.hot.sum()),
        dead_pixels=int(breast.dead.sum()),
        background_region=background_origin,
        background_pixels=int(uptake.region.sum()),
        background_mean=uptake.background.with_interval(),
        background_rate=uptake.per_second(uptake.background).with_interval(),
        background_uptake=uptake.per_dose(uptake.background).with_interval(),
        gland_to_fat=gland_to_fat,
        conners_background=lexicon.background_grade(gland_to_fat.value),
    )
