"""Everything that is measured on one view and its outlines, as the rows of result tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np

from bsgi.features.contours import ContourShape, mask_contour
from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.estimates import Row, known
from bsgi.features.uptake.grid import Point, centre
from bsgi.features.uptake.ratios import Uptake, background_region, checked_mask
from bsgi.segmentation import lexicon
from bsgi.segmentation.conjugate import conjugate_view


@dataclass(frozen=True, eq=False)
class Measurements:
    """Rows have the same keys for every input, with None for what is not known."""

    lesions: list[Row]
    view: Row
    background: np.ndarray


def measure(
    breast: Breast, masks: Sequence[np.ndarray], background: np.ndarray | None = None, nipple: Point | None = None
) -> Measurements:
    """Measure each mask. `background` and `nipple`, a (row, column), replace those found from the pixels."""
    masks = [checked_mask(mask, breast, f"Mask {number}") for number, mask in enumerate(masks, 1)]
    lesions = np.any([np.zeros(breast.grid.shape, bool), *masks], axis=0)
    if background is None:
        origin, region = "automatic", background_region(breast, lesions)
    else:
        origin, region = "user", checked_mask(background, breast, "The background region") & ~lesions
    uptake = Uptake(breast, region)
    rows = [_lesion_row(uptake, mask, lesions & ~mask, nipple or breast.nipple) for mask in masks]
    return Measurements(rows, _view_row(uptake, len(masks), origin), region)


def _lesion_row(uptake: Uptake, mask: np.ndarray, others: np.ndarray, nipple: Point | None) -> Row:
    breast, mean = uptake.breast, uptake.mean(mask)
    row = {"projection": breast.projection, **_size_and_shape(breast, mask)}
    row |= {"mean_counts": known(mean.value), "max_counts": known(uptake.maximum(mask).value)}
    row["background_mean"] = known(uptake.background.value)
    for name, ratio in uptake.ratios(mask).items():
        row |= ratio.columns(name)
    row |= _position(breast, centre(mask), nipple)
    row |= uptake.per_dose(mean).columns("uptake")
    row |= conjugate_view(uptake, mask, others)
    row |= {"hot_pixels": int((breast.hot & mask).sum()), "dead_pixels": int((breast.dead & mask).sum())}
    return row | lexicon.lesion_fields(row)


def _size_and_shape(breast: Breast, mask: np.ndarray) -> Row:
    grid, contour, pixels = breast.grid, mask_contour(mask), int(mask.sum())
    shape, mm = ContourShape(contour * grid.mm), 1.0 if grid.calibrated else nan
    longest, across = shape.diameters()
    return {
        "area_pixels": pixels,
        "area_mm2": known(pixels * grid.pixel_area * mm),
        "diameter_pixels": ContourShape(contour).diameters()[0],
        "diameter_mm": known(longest * mm),
        "perpendicular_diameter_mm": known(across * mm),
        "perimeter_mm": known(shape.perimeter * mm),
        "sphericity": shape.sphericity,
        "convexity": shape.convexity,
    }


def _position(breast: Breast, middle: Point, nipple: Point | None) -> Row:
    grid, mm = breast.grid, 1.0 if breast.grid.calibrated else nan
    from_wall = float(breast.wall_distance(middle)) if breast.wall else nan
    share = offset = nan
    if breast.wall and nipple and breast.wall_distance(nipple) > 0:
        beside = 1 - EDGES[breast.wall][0]
        share = from_wall / float(breast.wall_distance(nipple))
        offset = (middle[beside] - nipple[beside]) * grid.mm[beside]
    return {
        "centre_row": middle[0],
        "centre_column": middle[1],
        "nipple_distance_mm": known(grid.between(middle, nipple) * mm) if nipple else None,
        "chest_wall_distance_mm": known(from_wall * mm),
        "wall_to_nipple_share": known(share),
        "nipple_line_offset_mm": known(offset * mm),
    }


def _view_row(uptake: Uptake, lesion_count: int, background_origin: str) -> Row:
    breast, acquired = uptake.breast, uptake.breast.view.acquired
    gland_to_fat = lexicon.gland_to_fat(uptake)
    return {
        "lesion_count": lesion_count,
        "acquired": acquired.isoformat(timespec="seconds") if acquired else None,
        "chest_wall": breast.wall or None,
        "hot_pixels": int(breast.hot.sum()),
        "dead_pixels": int(breast.dead.sum()),
        "background_region": background_origin,
        "background_pixels": int(uptake.region.sum()),
        **uptake.background.columns("background_mean"),
        **uptake.per_second(uptake.background).columns("background_rate"),
        **uptake.per_dose(uptake.background).columns("background_uptake"),
        **gland_to_fat.columns("gland_to_fat"),
        "conners_background": lexicon.background_grade(known(gland_to_fat.value)),
    }
