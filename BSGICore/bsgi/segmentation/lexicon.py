"""The fields of the Conners lexicon, filled in where a measurement supports one. A blank is left to the reader."""

from bisect import bisect_right
from math import isnan

import numpy as np

from bsgi.features.uptake.estimates import Estimate, Row
from bsgi.features.uptake.ratios import MIN_PIXELS, SKIN_MM, Uptake

GRADES = ("photopenic", "minimal-mild", "moderate", "marked")
INTENSITIES = ("photopenic", "mild", "moderate", "marked")
THIRDS = ("posterior third", "central third", "anterior third")
QUADRANTS = ("upper outer", "upper inner", "lower outer", "lower inner")
CHOICES = {
    "conners_background": GRADES,
    "conners_type": ("mass", "non-mass"),
    "conners_location": (*THIRDS, "subareolar", *QUADRANTS, "axillary tail"),
    "conners_intensity": INTENSITIES,
    "conners_category": tuple("0123456"),
}
SUBAREOLAR_MM = 20.0
FAT_MM = 6.0  # the width of the band, inside the skin's fall-off, that stands for subcutaneous fat
# The lexicon fixes only "less than" and "twice"; the borders between are ours. Where grades overlap, none is given.
_GRADE_RANGES = ((0, 0.97), (1.03, 1.25), (1.6, 2.0), (2.0, np.inf))
_INTENSITY_BORDERS = (1.0, 1.5, 2.0)


def gland_to_fat(uptake: Uptake) -> Estimate:
    """The background's uptake in the middle of the breast over that in a band under the skin."""
    breast = uptake.breast
    if not breast.nipple:
        return Estimate()
    fat = uptake.region & (breast.from_skin < SKIN_MM + FAT_MM)
    position = breast.from_wall / breast.length
    gland = uptake.region & ~fat & (breast.from_skin > 0.55 * breast.from_skin.max()) & (position > 0.3)
    if min(np.count_nonzero(fat), np.count_nonzero(gland)) < MIN_PIXELS:
        return Estimate()
    return uptake.mean(gland) / uptake.mean(fat)


def background_grade(gland_to_fat: float | None) -> str | None:
    if gland_to_fat is None:
        return None
    return next(
        (grade for grade, (low, high) in zip(GRADES, _GRADE_RANGES, strict=True) if low <= gland_to_fat < high), None
    )


def lesion_type(convexity: float) -> str | None:
    """From one view. A mass must also be seen in the other view, which `relate` looks for."""
    return "non-mass" if convexity < 0.9 else None


def location(wall_to_nipple_share: float, nipple_distance_mm: float) -> str | None:
    if nipple_distance_mm < SUBAREOLAR_MM:
        return "subareolar"
    return None if isnan(wall_to_nipple_share) else THIRDS[bisect_right((1 / 3, 2 / 3), wall_to_nipple_share)]


def intensity(tbr_high: float) -> str | None:
    return None if isnan(tbr_high) else INTENSITIES[bisect_right(_INTENSITY_BORDERS, tbr_high)]


def is_mass(first: Row, second: Row) -> bool:
    """Whether a lesion has convex borders in both of its views."""
    return all(row["convexity"] >= 0.98 and row["sphericity"] >= 0.94 for row in (first, second))
