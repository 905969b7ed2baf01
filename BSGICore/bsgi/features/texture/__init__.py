"""The texture families. Each makes sparse matrices from a `Grid`, and a row of features from each matrix."""

from collections.abc import Sequence

import numpy as np

from bsgi.features.distributions import Columns, Groups
from bsgi.features.settings import FeatureSettings
from bsgi.features.texture.cooccurrence import cooccurrence_features
from bsgi.features.texture.emphasis import dependence_features, distance_zone_features, run_features, zone_features
from bsgi.features.texture.grid import Grid
from bsgi.features.texture.tone_difference import tone_difference_features

TEXTURES = {
    "glcm": cooccurrence_features,
    "glrlm": run_features,
    "glszm": zone_features,
    "gldzm": distance_zone_features,
    "ngldm": dependence_features,
    "ngtdm": tone_difference_features,
}


def texture_features(
    levels: Sequence[np.ndarray], outlines: Sequence[np.ndarray], top: np.ndarray, settings: FeatureSettings
) -> dict[str, Columns]:
    """Each chosen family's features for each lesion. `levels` are 0 outside it, and `top` is its highest level."""
    lesion_of = np.arange(len(levels))
    if settings.slice_axis is not None and levels[0].ndim == 3:
        levels, outlines = ([np.moveaxis(a, settings.slice_axis, 0) for a in arrays] for arrays in (levels, outlines))
        if settings.per_slice:
            slices = [
                (index, row) for index, stack in enumerate(levels) for row in range(len(stack)) if stack[row].any()
            ]
            lesion_of = np.array([index for index, _ in slices])
            levels, outlines = ([arrays[index][row] for index, row in slices] for arrays in (levels, outlines))
    grid = Grid(levels, outlines, top[lesion_of], settings)
    found = {family: TEXTURES[family](grid) for family in settings.families if family in TEXTURES}
    return {family: _averaged(columns, lesion_of[boxes], len(top)) for family, (boxes, columns) in found.items()}


def _averaged(columns: Columns, lesions: np.ndarray, count: int) -> Columns:
    """The mean over each lesion's matrices, or NaN if it has none."""
    means = np.full((len(columns), count), np.nan)
    if columns:
        order = lesions.argsort(kind="stable")
        groups = Groups(lesions[order])
        means[:, groups.ids] = groups.sum(np.array(list(columns.values()))[:, order]) / groups.sizes
    return dict(zip(columns, means, strict=True))
