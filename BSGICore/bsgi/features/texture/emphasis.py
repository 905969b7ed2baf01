"""GLRLM, GLSZM, GLDZM and NGLDM. They count runs, zones or dependent neighbours, and then have the same features.

Each thing is counted by its key and by an extent: a length, size, distance or number.
"""

from collections.abc import Sequence

import numpy as np

from bsgi.features.catalogue import FAMILIES
from bsgi.features.distributions import Distributions, tally, unpack
from bsgi.features.texture.grid import Matrices, TextureGrid

# Key, extent and count, in order. Keys beyond the grid's own make further matrices of the same boxes.
Counts = tuple[np.ndarray, np.ndarray, np.ndarray]
_PERCENTAGE = 12  # its place among the features


def _counted(keys: np.ndarray, extents: np.ndarray, weights: np.ndarray | None = None) -> Counts:
    base = int(extents.max(initial=0)) + 1
    codes = np.multiply(keys, base, dtype=np.intp)
    codes += extents
    codes, counts = tally(codes, (int(keys.max(initial=0)) + 1) * base, weights)
    return *unpack(codes, base), counts


def runs(grid: TextureGrid) -> Counts:
    """Only runs of two or more cells are looked for; what they leave of each level's cells are the runs of one."""
    size, directions, keys, lengths = grid.canvas.size, len(grid.adjacent), [], []
    kind = np.min_scalar_type(directions * grid.key_count)
    padded = np.concatenate([grid.keys, np.zeros(max(grid.adjacent), grid.keys.dtype)])
    for direction, step in enumerate(grid.adjacent):
        lined_up = padded[: -(-size // step) * step].reshape(-1, step).T.ravel()  # the direction runs along the array
        goes_on = (lined_up[1:] == lined_up[:-1]) & (lined_up[1:] != 0)
        edges = (goes_on[1:] != goes_on[:-1]).nonzero()[0]
        first, last = edges[::2], edges[1::2]
        keys.append(np.add(lined_up.take(last), direction * grid.key_count, dtype=kind))
        lengths.append(last - first)
    key, length, count = _counted(np.concatenate(keys), np.concatenate(lengths))
    length += 1
    singles = grid.key_counts - np.bincount(key, length * count, directions * grid.key_count).reshape(directions, -1)
    if grid.settings.like_pyradiomics:
        _drop_empty_directions(grid, singles.reshape(directions, -1, grid.base))
    single_keys = (singles.ravel() != 0).nonzero()[0]
    weight = np.concatenate([count, singles.take(single_keys)])
    key, length = np.concatenate([key, single_keys]), np.concatenate([length, np.ones_like(single_keys)])
    if grid.settings.merge_directions:
        key %= grid.key_count
    return _counted(key, length, weight)


def _drop_empty_directions(grid: TextureGrid, singles: np.ndarray) -> None:
    """PyRadiomics leaves out a direction in which no line passes through two of the lesion's cells."""
    for direction, box in np.argwhere(singles.sum(axis=2) == grid.voxels).tolist():
        move, cells = grid.directions[direction], np.argwhere(grid.boxes[box])
        lines = cells - cells[:, move.index(1), None] * move
        if len(set(map(tuple, lines.tolist()))) == len(cells):
            singles[direction, box] = 0


def size_zones(grid: TextureGrid) -> Counts:
    zone, used, keys = grid.zones
    return _counted(keys, np.bincount(zone)[used])


def distance_zones(grid: TextureGrid) -> Counts:
    zone, used, keys = grid.zones
    depth = _depth(grid).take(grid.cells)
    least = np.full(used[-1] + 1, depth.max())
    np.minimum.at(least, zone, depth)
    return _counted(keys, least[used])


def _depth(grid: TextureGrid) -> np.ndarray:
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


def dependences(grid: TextureGrid) -> Counts:
    count = np.ones(grid.canvas.size, np.min_scalar_type(2 * len(grid.steps) + 1))  # a cell counts itself
    tolerance = grid.settings.dependence_tolerance
    for direction, step in enumerate(grid.steps):
        if grid.steps == grid.adjacent and not tolerance:
            alike = grid.same[direction, step:]
        else:
            here, there = grid.levels[:-step], grid.levels[step:]
            low = np.minimum(here, there)
            alike = (np.maximum(here, there) - low <= tolerance) & (low > 0)
        count[:-step] += alike.view(np.uint8)
        count[step:] += alike.view(np.uint8)
    return _counted(grid.inside_keys, count.take(grid.cells))


COUNTERS = {"glrlm": runs, "glszm": size_zones, "gldzm": distance_zones, "ngldm": dependences}


def emphasis_features(grid: TextureGrid, families: Sequence[str]) -> dict[str, Matrices]:
    """The features of all the `families`' matrices in one pass, in the order of the catalogue."""
    each = [COUNTERS[family](grid) for family in families]
    # Runs may have a matrix for each direction, and come first. Each later family's follow on.
    firsts = np.array([0, *range(len(grid.directions), len(grid.directions) + len(families))]) * grid.canvas.count
    keys = np.concatenate([keys + first * grid.base for (keys, _, _), first in zip(each, firsts, strict=False)])
    extent, count = (np.concatenate([counts[part] for counts in each]) for part in (1, 2))
    matrix, level = unpack(keys, grid.base)
    things = Distributions(matrix, keys, count)
    margins = Distributions.of(  # by level, then by extent
        np.concatenate([matrix, matrix + firsts[-1]]), np.concatenate([level, extent]), np.concatenate([count, count])
    )
    high, large = np.square(level, dtype=float), np.square(extent, dtype=float)
    low, small = 1 / high, 1 / large
    level_energy, extent_energy = margins.energy().reshape(2, -1)
    boxes = things.ids % grid.canvas.count
    others = [
        level_energy * things.total,
        level_energy,
        extent_energy * things.total,
        extent_energy,
        things.total / grid.voxels[boxes],
        *margins.variance().reshape(2, -1),
        things.entropy(),
        things.energy(),
    ]
    weights = np.array([small, large, low, high, small * low, small * high, large * low, large * high])
    values = np.concatenate([things.mean(weights), others])
    found, edges = {}, things.ids.searchsorted(firsts)
    for family, own in zip(families, map(slice, edges, edges[1:]), strict=True):
        if family == "glrlm":  # merged directions pass over each cell several times
            values[_PERCENTAGE, own] = 1 / margins.average[boxes.size :][own]
        names = [entry.key for entry in FAMILIES[family].entries]
        found[family] = Matrices(boxes[own], names, values[: len(names), own])
    return found
