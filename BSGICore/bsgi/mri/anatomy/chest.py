"""The chest: the front of its muscles, and the heart and liver behind them. Arrays are upright and coarse."""

import numpy as np
from scipy import ndimage

from bsgi.mri.anatomy.fields import grown, opened, voxels_in
from bsgi.mri.anatomy.gland import Contrast
from bsgi.mri.anatomy.skin import Outline, row_depths
from bsgi.mri.loading import Phases

_WALL_RANGE_MM = (-30, 60)  # behind the skin of the chest
_USUAL_DEPTH_MM = 15
_THINNEST_COVER_MM = 7  # of skin and fat
_CLEAR_EDGE = 0.5  # as the logarithm of a ratio of signals
_COST_OF_A_STEP = 0.18  # a millimetre of depth between neighbours, against 1 for a clear edge
_COST_OF_DEPTH = 0.005  # a millimetre, so that the first of the wall's layers wins
_SHALLOWEST_ORGAN_MM = 10  # under the skin of the chest
_NEAREST_ORGAN_MM = 35  # behind the nipple
_THINNEST_WALL_MM = 12  # of muscle and rib
_DEEP_MM = 45
_ORGAN_THICKNESS_MM = 6
_ORGAN_RISE = 0.35
_WHOLE_ORGAN_ML = 80


def find_organs(coarse: Phases, outline: Outline, tissue_level: float) -> np.ndarray:
    """The heart and the liver. They enhance, lie well under the chest's skin, and are large or leave the image."""
    before = ndimage.uniform_filter(coarse.pre, 3)
    rise = ndimage.uniform_filter((coarse.post1 + coarse.post2) / 2, 3) - before
    enhancing = rise > _ORGAN_RISE * np.clip(before, 0.7 * tissue_level, 1.5 * tissue_level)
    thick = opened(enhancing, voxels_in(_ORGAN_THICKNESS_MM, coarse.spacing, rise.shape))
    under_torso = row_depths(coarse) - outline.torso[:, None]
    labels, count = ndimage.label(thick)
    # The signal may end before the image does.
    widths = outline.tissue.sum(axis=(0, 2))
    last_row = np.flatnonzero(widths >= 0.25 * widths.max())[-1]

    def voxels_of(part: np.ndarray) -> np.ndarray:
        return np.bincount(part.ravel(), minlength=count + 1)

    inside, sizes = under_torso > _SHALLOWEST_ORGAN_MM, voxels_of(labels)
    is_cut = voxels_of(labels[:, max(last_row - 1, 0) :]) > 0  # not below, where a mass can leave it too
    is_whole = (voxels_of(labels[under_torso > _DEEP_MM]) > 0) & (
        sizes * coarse.spacing.prod() > 1000 * _WHOLE_ORGAN_ML
    )
    is_near_nipple = voxels_of(labels[:, : round((outline.skin.min() + _NEAREST_ORGAN_MM) / coarse.spacing[1])]) > 0
    is_organ = ~is_near_nipple & (is_cut | is_whole) & (voxels_of(labels[inside]) > 0.5 * sizes)
    is_organ &= voxels_of(labels[under_skin(coarse, outline)]) < 0.05 * sizes
    is_organ[0] = False
    return is_organ[labels] & inside


def under_skin(coarse: Phases, outline: Outline) -> np.ndarray:
    """Where no organ can be."""
    return row_depths(coarse) < outline.skin[:, None] + _SHALLOWEST_ORGAN_MM


def find_wall(coarse: Phases, outline: Outline, organs: np.ndarray, contrast: Contrast) -> np.ndarray:
    """The smooth surface at which fat turns into muscle. It lies behind the skin, and before the heart and liver."""
    step = coarse.spacing[1]
    offsets = np.arange(_WALL_RANGE_MM[0] // step, _WALL_RANGE_MM[1] // step + 1, dtype=int)[None, :, None]
    torso = np.rint(outline.torso / step).astype(int)[:, None]
    rows = torso + offsets
    last = coarse.pre.shape[1] - 1
    edges = np.take_along_axis(_edges(coarse, outline.air_level, contrast), rows.clip(0, last), axis=1)
    too_shallow = rows * step < outline.skin[:, None] + _THINNEST_COVER_MM
    behind_organs = np.logical_or.accumulate(grown(organs, (1, round(_THINNEST_WALL_MM / step), 1)), axis=1)
    too_deep = np.take_along_axis(behind_organs, rows.clip(0, last), axis=1)
    costs = (
        _COST_OF_DEPTH * step * np.abs(offsets - _USUAL_DEPTH_MM / step)
        - np.where(too_shallow, -1, edges)
        + 2 * too_deep
    )
    totals = sum(_path_costs(costs.astype(np.float32), axis, _COST_OF_A_STEP * step) for axis in (0, 2))
    wall = (torso[:, 0] + offsets.ravel()[np.argmin(totals, axis=1)]) * step
    return ndimage.gaussian_filter(ndimage.median_filter(wall, 5, mode="nearest"), 1.2, mode="nearest")


def _edges(coarse: Phases, air_level: float, contrast: Contrast) -> np.ndarray:
    """From 0 to 1: how clearly fat lies before each voxel, and behind it something that hardly enhances."""
    pre, post = (ndimage.uniform_filter(volume, 3, axes=(0, 2)) for volume in (coarse.pre, coarse.post2))
    level = np.log(np.maximum(pre, max(0.5 * air_level, float(np.finfo(np.float32).tiny))))
    change, sign = np.zeros_like(level), 1 if contrast.ratio > 1 else -1
    change[:, 1:-1] = (level[:, 2:] - level[:, :-2]) * (sign / _CLEAR_EDGE)
    change[:, 1:-1] *= (post[:, 2:] < 1.5 * pre[:, 2:]) & (pre[:, 2:] > air_level)
    change = change.clip(-1, 1)
    is_fat = np.abs(level - np.log(contrast.fat)) < 0.6 * abs(np.log(contrast.ratio))
    change[:, 2:] *= np.where(is_fat[:, :-2] | is_fat[:, 1:-1], 1, 0.5)
    return np.maximum(change, -0.3 * change)  # where suppression fails, the edge is reversed


def _path_costs(costs: np.ndarray, axis: int, step_cost: float) -> np.ndarray:
    """For each depth, the cost of the cheapest path through it along `axis` (semi-global matching)."""
    depths = np.arange(costs.shape[1], dtype=np.float32)[:, None] * np.float32(step_cost)
    planes = np.moveaxis(costs, (axis, 1), (0, 1))
    totals = -planes.copy()
    for order in (range(len(planes)), reversed(range(len(planes)))):
        path = np.zeros_like(planes[0])
        for index in order:
            from_front = np.minimum.accumulate(path - depths) + depths
            from_back = np.minimum.accumulate((path + depths)[::-1])[::-1] - depths
            path = planes[index] + np.minimum(from_front, from_back) - path.min(axis=0)
            totals[index] += path
    return np.moveaxis(totals, (0, 1), (axis, 1))
