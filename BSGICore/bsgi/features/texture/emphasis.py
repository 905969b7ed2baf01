"""GLRLM, GLSZM, GLDZM and NGLDM: four ways to count things by grey level and by an extent, with the same features."""

import numpy as np

from bsgi.features import catalogue
from bsgi.features.distributions import Distributions, tally, unpack
from bsgi.features.texture.grid import Grid, Matrices


def emphasis_features(
    grid: Grid,
    entries: tuple[catalogue.Entry, ...],
    keys: np.ndarray,
    extents: np.ndarray,
    weights: np.ndarray | None = None,
    passes: int = 1,
) -> Matrices:
    """Features of things with a key and an extent each, found in so many `passes` over each box.

    Keys beyond the grid's own make further matrices of the same boxes.
    """
    base = int(extents.max()) + 1
    codes, count = tally(keys * base + extents, (int(keys.max()) + 1) * base, weights)
    keys, extent = unpack(codes, base)
    matrix, level = unpack(keys, grid.base)
    things = Distributions(matrix, keys, count)
    by_level, by_extent = (Distributions.of(matrix, values, things.count) for values in (level, extent))
    high, large = np.square(level, dtype=float), np.square(extent, dtype=float)
    low, small = 1 / high, 1 / large
    level_energy, extent_energy = by_level.energy(), by_extent.energy()
    boxes = things.ids % grid.canvas.count
    values = [
        *things.mean(np.array([small, large, low, high, small * low, small * high, large * low, large * high])),
        level_energy * things.total,
        level_energy,
        extent_energy * things.total,
        extent_energy,
        things.total / (passes * grid.voxels[boxes]),
        by_level.variance(),
        by_extent.variance(),
        things.entropy(),
        things.energy(),
    ]
    return boxes, {entry.key: value for entry, value in zip(entries, values, strict=False)}


def run_features(grid: Grid) -> Matrices:
    """Only runs of two or more cells are looked for; what they leave of each level's cells are the runs of one."""
    keys, lengths = [], []
    for direction, (same, step) in enumerate(zip(grid.same, grid.adjacent, strict=True)):
        rows = -(-grid.canvas.size // step)
        lined_up = same[: rows * step].reshape(rows, step).T.ravel()  # now the direction runs along the array
        edges = (lined_up[1:] != lined_up[:-1]).nonzero()[0]
        column, row = unpack(edges[::2] + 1, rows)
        keys.append(grid.keys[row * step + column] + direction * grid.key_count)
        lengths.append(edges[1::2] - edges[::2] + 1)
    key, length = np.concatenate(keys), np.concatenate(lengths)
    directions = len(grid.adjacent)
    singles = np.tile(grid.key_counts, directions) - np.bincount(key, length, directions * grid.key_count)
    single_keys = singles.nonzero()[0]
    weight = np.concatenate([np.ones(key.size), singles[single_keys]])
    key, length = np.concatenate([key, single_keys]), np.concatenate([length, np.ones_like(single_keys)])
    if grid.settings.merge_directions:
        return emphasis_features(grid, catalogue.GLRLM, key % grid.key_count, length, weight, directions)
    return emphasis_features(grid, catalogue.GLRLM, key, length, weight)


def zone_features(grid: Grid) -> Matrices:
    zone, used, keys = grid.zones
    return emphasis_features(grid, catalogue.GLSZM, keys, np.bincount(zone)[used])


def distance_zone_features(grid: Grid) -> Matrices:
    zone, used, keys = grid.zones
    depth = _depth(grid)[grid.inside]
    least = np.full(used[-1] + 1, depth.max())
    np.minimum.at(least, zone, depth)
    return emphasis_features(grid, catalogue.GLDZM, keys, least[used])


def _depth(grid: Grid) -> np.ndarray:
    """Steps along the axes from each cell to the outside of its outline, by doubling the reach on each axis in turn."""
    axes = grid.canvas.strides[grid.in_slices :]
    deepest = max(min(outline.shape[grid.in_slices :]) + 1 for outline in grid.outlines) // 2
    depth = grid.canvas.lay(grid.outlines, np.min_scalar_type(2 * deepest)) * deepest
    for stride in axes:
        for reach in (2**power for power in range((deepest - 1).bit_length())):
            step, further = reach * stride, depth + reach
            np.minimum(depth[step:], further[:-step], out=depth[step:])
            np.minimum(depth[:-step], further[step:], out=depth[:-step])
    return depth


def dependence_features(grid: Grid) -> Matrices:
    count = np.ones(grid.canvas.size, np.min_scalar_type(2 * len(grid.steps) + 1))  # a cell counts itself
    for step in grid.steps:
        here, there = grid.levels[:-step], grid.levels[step:]
        low = np.minimum(here, there)
        alike = ((np.maximum(here, there) - low <= grid.settings.dependence_tolerance) & (low > 0)).view(np.uint8)
        count[:-step] += alike
        count[step:] += alike
    return emphasis_features(grid, catalogue.NGLDM, grid.inside_keys, count[grid.inside])
