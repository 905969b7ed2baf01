"""GLRLM, GLSZM, GLDZM and NGLDM. They count different things, and then have the same features."""

from collections.abc import Sequence

import numpy as np

from bsgi.features.distributions import Distributions, unpack
from bsgi.features.names import FAMILIES
from bsgi.features.texture import counting
from bsgi.features.texture.grid import Grid, Matrices

COUNTERS = {
    "glrlm": counting.runs,
    "glszm": counting.size_zones,
    "gldzm": counting.distance_zones,
    "ngldm": counting.dependences,
}
_PERCENTAGE = 12  # its place among the features


def emphasis_features(grid: Grid, families: Sequence[str]) -> dict[str, Matrices]:
    """The features of all the `families`' matrices in one pass, in the order of the catalogue."""
    each = [COUNTERS[family](grid) for family in families]
    # Runs may have a matrix for each direction, and come first. Each later family's follow on.
    firsts = np.array([0, *range(len(grid.directions), len(grid.directions) + len(families))]) * grid.canvas.count
    keys = np.concatenate([keys + first * grid.base for (keys, _, _), first in zip(each, firsts, strict=False)])
    extent, count = (np.concatenate([counts[part] for counts in each]) for part in (1, 2))
    matrix, level = unpack(keys, grid.base)
    things = Distributions(matrix, keys, count)
    by_level, by_extent = (Distributions.of(matrix, values, things.count) for values in (level, extent))
    high, large = np.square(level, dtype=float), np.square(extent, dtype=float)
    low, small = 1 / high, 1 / large
    level_energy, extent_energy = by_level.energy(), by_extent.energy()
    boxes = things.ids % grid.canvas.count
    others = [
        level_energy * things.total,
        level_energy,
        extent_energy * things.total,
        extent_energy,
        things.total / grid.voxels[boxes],
        by_level.variance(),
        by_extent.variance(),
        things.entropy(),
        things.energy(),
    ]
    weights = np.array([small, large, low, high, small * low, small * high, large * low, large * high])
    values = np.concatenate([things.mean(weights), others])
    found, edges = {}, things.ids.searchsorted(firsts)
    for family, own in zip(families, map(slice, edges, edges[1:]), strict=True):
        if family == "glrlm":  # merged directions pass over each cell several times
            values[_PERCENTAGE, own] = 1 / by_extent.average[own]
        names = [entry.key for entry in FAMILIES[family].entries]
        found[family] = Matrices(boxes[own], names, values[: len(names), own])
    return found
