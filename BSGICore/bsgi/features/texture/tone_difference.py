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
    kind = np.min_scalar_type(2 * len(grid.steps) * grid.base)
    fields = np.array([grid.levels, grid.inside], kind)
    around = np.zeros_like(fields)
    for step in grid.steps:
        around[:, :-step] += fields[:, step:]
        around[:, step:] += fields[:, :-step]
    (total, neighbours), expected = around, fields[0] * around[1]
    excess = np.maximum(expected, total) - np.minimum(expected, total)
    neighbours = neighbours[grid.inside]
    alone = neighbours == 0
    differences = np.bincount(grid.inside_keys, excess[grid.inside] / (neighbours + alone), grid.key_count)
    if grid.settings.like_pyradiomics:
        return grid.key_counts, differences
    return grid.key_counts - np.bincount(grid.inside_keys[alone], minlength=grid.key_count), differences
