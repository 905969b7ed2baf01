"""GLCM: how often two grey levels are neighbours. The matrix is symmetric, so only its upper triangle is kept."""

import numpy as np

from bsgi.features.distributions import Distributions, ratio, tally, unpack
from bsgi.features.texture.grid import Matrices, TextureGrid

_CODES_AT_ONCE = 40_000  # a small lesion's directions are counted together
_BY_VALUE, _BY_RANK = 1, 2  # LAPACK's ways to ask for eigenvalues


def cooccurrence_features(grid: TextureGrid) -> Matrices:
    matrix, low, high, count = _pairs(grid)
    joint = Distributions(matrix, low, count)
    boxes = joint.ids % grid.canvas.count
    cell = joint.p / (1 + (low != high))  # the probability in each of the one or two cells that an entry stands for
    counts = _margins(joint, high, 2 * grid.base)
    margins = Distributions.of_rows(counts)
    level_average, sum_average, gap_average = margins.average.reshape(3, -1)
    entropy, sum_entropy, gap_entropy = margins.entropy().reshape(3, -1)
    moments = margins.moments().reshape(3, 3, -1)
    (variance, tendency, gap_variance), shade, prominence = moments[0], moments[1, 1], moments[2, 1]

    gap = Distributions.of_rows(counts[2])
    k = gap.value.astype(float)
    square, share = k * k, k / gap.spread(grid.top[boxes])
    closeness, contrast = gap.mean(1 / (1 + np.array([k, share, square, share * share]))), gap.mean(square)
    joint_entropy = 0.0 - joint.mean(np.log2(cell))
    information = np.maximum(2 * entropy - joint_entropy, 0)
    columns = {
        "joint_maximum": joint.max(cell),
        "joint_average": level_average,
        "joint_variance": variance,
        "joint_entropy": joint_entropy,
        "difference_average": gap_average,
        "difference_variance": gap_variance,
        "difference_entropy": gap_entropy,
        "sum_average": sum_average,
        "sum_variance": tendency,
        "sum_entropy": sum_entropy,
        "angular_second_moment": joint.mean(cell),
        "contrast": contrast,
        "dissimilarity": gap_average,
        "inverse_difference": closeness[0],
        "inverse_difference_normalised": closeness[1],
        "inverse_difference_moment": closeness[2],
        "inverse_difference_moment_normalised": closeness[3],
        "inverse_variance": gap.sum(ratio(gap.p, square)),
        "correlation": ratio(tendency - contrast, 4 * variance, 1),
        "autocorrelation": joint.mean(low * high),
        "cluster_tendency": tendency,
        "cluster_shade": shade,
        "cluster_prominence": prominence,
        "information_correlation_1": ratio(0.0 - information, entropy),
        "information_correlation_2": np.sqrt(-np.expm1(-2 * information)),
    }
    if grid.settings.like_pyradiomics:
        flat = np.count_nonzero(grid.key_counts.reshape(-1, grid.base), axis=1)[boxes] == 1
        columns["maximal_correlation"] = np.where(flat, 1, _maximal_correlation(joint, high, cell, counts[0]))
    return Matrices.of(boxes, columns)


def _margins(joint: Distributions, high: np.ndarray, width: int) -> np.ndarray:
    """(3, matrices, `width`): how often a level, a sum of two levels and a gap between them has each value."""
    size = joint.ids.size * width
    start = joint.spread(np.arange(0, size, width))
    at_low, at_high = start + joint.value, start + high
    codes = at_low, at_high, at_low + high, at_high - joint.value
    lows, highs, sums, gaps = (np.bincount(code, joint.count, size) for code in codes)
    return np.array([lows + highs, sums, gaps]).reshape(3, -1, width)


def _pairs(grid: TextureGrid) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Matrix, lower level, higher level and count. Matrices are numbered by direction, then by box."""
    size, directions = grid.key_count * grid.base, len(grid.steps)
    firsts = np.arange(directions)[:, None] * (0 if grid.settings.merge_directions else size)
    level = grid.levels.take(grid.cells)
    together = min(max(_CODES_AT_ONCE // level.size, 1), directions)
    kind = np.min_scalar_type(-together * size)
    corners = (firsts[:together] + (grid.inside_keys - level) * grid.base).astype(kind)  # of each cell's matrices
    codes, counts = [], []
    for first in range(0, directions, together):
        other = np.array([grid.levels[step:].take(grid.cells) for step in grid.steps[first : first + together]])
        pair = np.multiply(np.minimum(level, other), grid.base, dtype=kind)
        pair += np.maximum(level, other)
        pair += corners[: len(pair)]
        found, count = tally(pair.ravel(), together * size)
        codes.append(found + firsts[first])
        counts.append(count)
    found, count = np.concatenate(codes), np.concatenate(counts)
    if grid.settings.merge_directions:
        found, count = tally(found, size, count)
    key, high = unpack(found, grid.base)
    matrix, low = unpack(key, grid.base)
    both_inside = (low != 0).nonzero()[0]
    return matrix.take(both_inside), low.take(both_inside), high.take(both_inside), count.take(both_inside)


def _maximal_correlation(joint: Distributions, high: np.ndarray, cell: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The second largest singular value of each matrix, scaled by its margins. `levels` counts each one's levels."""
    from scipy.linalg.lapack import dstebz, dsytrd

    places = (levels > 0).cumsum(axis=1)  # from 1, once the absent levels are left out
    start, sides = joint.spread(np.arange(0, levels.size, levels.shape[1])), places[:, -1]
    row, column = start + high, start + joint.value
    scaled = cell * joint.spread(2 * joint.total) / np.sqrt(levels.take(row) * levels.take(column))
    at = places.take(row) - 1 + (places.take(column) - 1) * joint.spread(sides)
    second = np.zeros(joint.ids.size)
    for index, (first, length, side) in enumerate(np.array([joint.starts, joint.sizes, sides]).T.tolist()):
        if side > 1:
            lower_triangle = np.bincount(at[first : first + length], scaled[first : first + length], side * side)
            _, diagonal, beside, *_ = dsytrd(lower_triangle.reshape(side, side).T, lower=True, overwrite_a=True)
            # Bisection finds the second highest eigenvalue, and then any that is further below 0, faster than all.
            highest = abs(dstebz(diagonal, beside, _BY_RANK, 0, 0, side - 1, side - 1, 0, "E")[1][0])
            count, lowest, *_ = dstebz(diagonal, beside, _BY_VALUE, -2, -highest, 0, 0, 0, "E")
            second[index] = -lowest[0] if count else highest
    return second
