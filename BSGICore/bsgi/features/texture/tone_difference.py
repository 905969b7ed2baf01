"""NGTDM: how far each grey level is from the mean of its neighbours."""

import numpy as np

from bsgi.features.distributions import Distributions, ratio, unpack
from bsgi.features.texture.grid import Matrices, TextureGrid

_FLAT_COARSENESS = 1e6  # the IBSI's stand-in for infinity


def tone_difference_features(grid: TextureGrid) -> Matrices:
    counts, differences = _matrix(grid)
    keys = counts.nonzero()[0]
    levels, s = Distributions(*unpack(keys, grid.base), counts[keys]), differences[keys]
    i, p, weighted = levels.value.astype(float), levels.p, levels.p * s
    s_total, weighted_total, present = levels.sum(s), levels.sum(weighted), levels.sizes

    # Every level with itself and with each higher level of its box; sums over ordered pairs are twice these.
    partners = levels.spread(levels.starts + present) - np.arange(keys.size)
    first_pair = partners.cumsum() - partners
    other = np.arange(partners.sum()) - (first_pair - np.arange(keys.size)).repeat(partners)
    own_i, own_p, own_weighted = np.array([i, p, weighted]).repeat(partners, axis=1)
    other_i, other_p = i[other], p[other]
    apart, both = other_i - own_i, own_p + other_p
    terms = (
        np.abs(own_i * own_p - other_i * other_p),
        apart * (own_weighted + weighted[other]) / both,
        apart**2 * both,
    )
    busy, complexity, strength = (2 * np.add.reduceat(term, first_pair[levels.starts]) for term in terms)
    columns = {
        "coarseness": ratio(np.ones(1), weighted_total, _FLAT_COARSENESS),
        "contrast": ratio(2 * levels.variance() * s_total / levels.total, present * (present - 1)),
        "busyness": ratio(weighted_total, busy),
        "complexity": complexity / levels.total,
        "strength": ratio(strength, s_total),
    }
    return Matrices.of(levels.ids, columns)


def _matrix(grid: TextureGrid) -> tuple[np.ndarray, np.ndarray]:
    """For each key, the cells that count, and their summed differences."""
    fields = np.array([grid.levels, grid.inside], np.min_scalar_type(2 * len(grid.steps) * grid.base))
    around = sum(_cube_sums(grid, fields, far) - _cube_sums(grid, fields, far - 1) for far in grid.settings.distances)
    total, neighbours = np.take(around, grid.cells, axis=1)
    expected = grid.levels.take(grid.cells) * neighbours
    excess = np.maximum(expected, total) - np.minimum(expected, total)
    alone = neighbours == 0
    differences = np.bincount(grid.inside_keys, excess / (neighbours + alone), grid.key_count)
    if grid.settings.like_pyradiomics:
        return grid.key_counts, differences
    return grid.key_counts - np.bincount(grid.inside_keys[alone], minlength=grid.key_count), differences


def _cube_sums(grid: TextureGrid, fields: np.ndarray, reach: int) -> np.ndarray:
    """The sum of each field within `reach` of each cell. A sum may overflow, since only differences are used."""
    for stride in grid.canvas.strides[grid.in_slices :] if reach else ():
        sums = fields.copy()
        for step in range(stride, (reach + 1) * stride, stride):
            sums[:, :-step] += fields[:, step:]
            sums[:, step:] += fields[:, :-step]
        fields = sums
    return fields
