"""The texture families. Each makes sparse matrices from a `TextureGrid`, and a row of features from each matrix."""

from collections.abc import Sequence

import numpy as np

from bsgi.features.distributions import Columns, Groups
from bsgi.features.settings import FeatureSettings
from bsgi.features.texture.cooccurrence import cooccurrence_features
from bsgi.features.texture.emphasis import COUNTERS, emphasis_features
from bsgi.features.texture.grid import Matrices, TextureGrid
from bsgi.features.texture.tone_difference import tone_difference_features

TEXTURES = ("glcm", *COUNTERS, "ngtdm")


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
    grid = TextureGrid(levels, outlines, top[lesion_of], settings)
    found = {"glcm": cooccurrence_features(grid)} if "glcm" in settings.families else {}
    if counted := [family for family in COUNTERS if family in settings.families]:
        found |= emphasis_features(grid, counted)
    if "ngtdm" in settings.families:
        found["ngtdm"] = tone_difference_features(grid)
    return {family: _averaged(matrices, lesion_of, len(top)) for family, matrices in found.items()}


def _averaged(matrices: Matrices, lesion_of: np.ndarray, count: int) -> Columns:
    """The mean over each lesion's matrices, or NaN if it has none."""
    lesions, means = lesion_of[matrices.boxes], matrices.values
    if lesions.tolist() != list(range(count)):
        order = lesions.argsort(kind="stable")
        groups, means = Groups(lesions[order]), np.full((len(means), count), np.nan)
        means[:, groups.ids] = groups.sum(matrices.values[:, order]) / groups.sizes
    return dict(zip(matrices.keys, means, strict=True))
