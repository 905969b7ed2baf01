"""Uptake that is too broad for the spot search, which would take it for the breast's own background."""

from dataclasses import dataclass

import numpy as np

from bsgi.core.boxes import Box, bounds
from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.grid import brightest, fill_holes, part_at, quantile
from bsgi.features.uptake.repair import COARSEST_MM
from bsgi.segmentation.candidates import HeightMap

LEAST_MM2 = 480.0  # a disc of 25 mm
LEAST_RATIO = 1.35
_SKIN_MM, _WALL_MM = 7.0, 40.0
_REACH_MM = 6.0
_FOOT = 0.4  # of the way from the surroundings to the plateau
_MOST_TRIES = 3
_LEAST_RISE = 4.5  # standard deviations of counting noise, which alone makes broad patches in a nearly empty image


@dataclass(frozen=True, eq=False)
class BroadUptake:
    height_map: HeightMap
    mask: np.ndarray
    ratio: float  # of its plateau to its surroundings
    sharpness: float  # the share of that rise which takes place at its border: high for a mass, low for gland


def broad_uptake(breast: Breast, least_ratio: float = LEAST_RATIO) -> list[BroadUptake]:
    """The brightest first. The chest wall and the pectoral muscle are left out."""
    window, grid = bounds(breast.region), breast.grid
    from_skin, region = breast.from_skin[window], breast.region[window]
    inner = from_skin > min(_SKIN_MM, from_skin.max() / 3)
    if breast.is_source_in_air or not inner.any() or max(grid.mm) > COARSEST_MM:
        return []
    glow = _wall_glow(breast, window, inner)
    image = breast.smooth[window] - glow
    found: list[BroadUptake] = []
    fat = quantile(image[inner], 0.2)
    coarse, free = grid.average(image, inner, 5.0), inner.copy()
    for _ in range(_MOST_TRIES):
        if np.count_nonzero(free & (coarse > least_ratio * fat)) * grid.pixel_area < LEAST_MM2 / 4:
            break
        seed = brightest(coarse, free)
        around, top = fat, coarse[seed]
        for _ in range(3):
            part = fill_holes(
                part_at(seed, region & (image > min(around + _FOOT * (top - around), 0.99 * image[seed])))
            )
            nearness = grid.average(part, None, _REACH_MM)  # far quicker than distances, and half at the border
            ring = inner & ~part & (nearness > 0.02) & (nearness < 0.25)
            if not (ring.any() and part.any()):
                break
            around, top = quantile(image[ring], 0.5), quantile(image[part], 0.8)
        free &= ~part & (nearness < 0.2)
        is_broad = np.count_nonzero(part) * grid.pixel_area >= LEAST_MM2 and top > least_ratio * around > 0
        is_new = not any(each.mask[window][part].any() for each in found)
        is_broad = is_broad and image[seed] > around + _FOOT * (top - around)
        is_broad = is_broad and top - around > _LEAST_RISE * np.sqrt(breast.smooth_gain * (top + around) / 2)
        if is_broad and is_new and ring.any() and not _is_muscle(breast, window, part):
            heights = (image - around) / (top - around) * region
            height_map = HeightMap.peaking_at(seed, heights, window, grid.shape)
            beside, border = inner & ~part & (nearness > 0.2), inner & part & (nearness < 0.8)
            counts = breast.counts[window] - glow
            sharpness = (
                (counts[border].mean() - counts[beside].mean()) / (top - around) if beside.any() and border.any() else 0
            )
            found.append(BroadUptake(height_map, height_map.placed(part), top / around, float(sharpness)))
    return found


def _wall_glow(breast: Breast, window: Box, inner: np.ndarray) -> np.ndarray | float:
    """What all of a line beside the chest wall has, beyond the lines further out."""
    if not breast.wall:
        return 0.0
    axis, sense = EDGES[breast.wall]
    lines = np.sort(np.where(inner, breast.smooth[window], np.inf), axis=1 - axis)
    lows = np.take_along_axis(lines, inner.sum(axis=1 - axis, keepdims=True) // 4, 1 - axis)
    profile = np.minimum.accumulate(lows.ravel()[::sense])
    last = min(int(min(_WALL_MM, breast.length / 2) / breast.grid.mm[axis]), len(profile) - 1)
    if not np.isfinite(profile[0]):
        return 0.0
    return (profile - profile[last]).clip(min=0)[::sense].reshape(lows.shape)


def _is_muscle(breast: Breast, window: Box, part: np.ndarray) -> bool:
    """Like the heart and the liver, it is widest at the chest wall. A mass is widest further out."""
    if not breast.wall:
        return False
    axis, sense = EDGES[breast.wall]
    widths = part.sum(axis=1 - axis)[::sense]
    is_shallow = breast.from_wall[window][part].mean() < 0.3 * breast.length
    return bool(is_shallow and widths[:2].max() > 0.85 * widths.max())
