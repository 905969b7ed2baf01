"""GLCM: how often two grey levels are neighbours. The matrix is symmetric, so only its upper triangle is kept."""

import numpy as np

from bsgi.features.distributions import Distributions, ratio, tally, unpack
from bsgi.features.texture.grid import Matrices, TextureGrid


def cooccurrence_features(grid: TextureGrid) -> Matrices:
    matrix, low, high, count = _pairs(grid)
    joint = Distributions(matrix, low, count)
    boxes = joint.ids % grid.canvas.count
    cell = joint.p / (1 + (low != high))  # the probability in each of the one or two cells that an entry stands for
    single = Distributions.of(np.concatenate([matrix, matrix]), np.concatenate([low, high]), np.tile(joint.count, 2))
    total, gap = Distributions.of(matrix, low + high, joint.count), Distributions.of(matrix, high - low, joint.count)

    k = gap.value.astype(float)
    square, share = k * k, k / gap.spread(grid.top[boxes])
    closeness = gap.mean(1 / (1 + np.array([k, share, square, share * share])))
    contrast, variance, entropy = gap.mean(square), single.variance(), single.entropy()
    tendency, shade, prominence = total.moments()
    joint_entropy = 0.0 - joint.mean(np.log2(cell))
    information = np.maximum(2 * entropy - joint_entropy, 0)
    columns = {
        "joint_maximum": joint.max(cell),
        "joint_average": single.average,
        "joint_variance": variance,
        "joint_entropy": joint_entropy,
        "difference_average": gap.average,
        "difference_variance": gap.variance(),
        "difference_entropy": gap.entropy(),
        "sum_average": total.average,
        "sum_variance": tendency,
        "sum_entropy": total.entropy(),
        "angular_second_moment": joint.mean(cell),
        "contrast": contrast,
        "dissimilarity": gap.average,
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
        columns["maximal_correlation"] = np.where(flat, 1, _maximal_correlation(joint, single, high, cell, grid.base))
    return Matrices.of(boxes, columns)


def _pairs(grid: TextureGrid) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Matrix, lower level, higher level and count. Matrices are numbered by direction, then by box."""
    size = grid.key_count * grid.base
    level = grid.levels[grid.inside]
    corner = ((grid.inside_keys - level) * grid.base).astype(np.min_scalar_type(-size))  # of the box's matrix
    codes, counts = [], []
    for direction, step in enumerate(grid.steps):
        other = grid.levels[step:][grid.inside[:-step]]
        pair = np.multiply(np.minimum(level, other), grid.base, dtype=corner.dtype)
        pair += np.maximum(level, other)
        found, count = tally(pair + corner, size)
        codes.append(found if grid.settings.merge_directions else found + direction * size)
        counts.append(count)
    found, count = np.concatenate(codes), np.concatenate(counts)
    if grid.settings.merge_directions:
        found, count = tally(found, size, count)
    key, high = unpack(found, grid.base)
    matrix, low = unpack(key, grid.base)
    both_inside = low.nonzero()[0]
    return matrix[both_inside], low[both_inside], high[both_inside], count[both_inside]


def _maximal_correlation(
    joint: Distributions, single: Distributions, high: np.ndarray, cell: np.ndarray, base: int
) -> np.ndarray:
    """The second largest singular value of each matrix, scaled by its margins."""
    margin_keys = single.owner * base + single.value
    row, column = (margin_keys.searchsorted(joint.owner * base + level) for level in (high, joint.value))
    scaled = cell / np.sqrt(single.p[row] * single.p[column])
    row, column = row - joint.spread(single.starts), column - joint.spread(single.starts)
    second = np.zeros(joint.ids.size)
    for index, (start, length, side) in enumerate(zip(joint.starts, joint.sizes, single.sizes, strict=True)):
        if side > 1:
            own, lower_triangle = slice(start, start + length), np.zeros((side, side))
            lower_triangle[row[own], column[own]] = scaled[own]
            eigenvalues = np.linalg.eigvalsh(lower_triangle)
            second[index] = max(abs(eigenvalues[0]), abs(eigenvalues[-2]))
    return second
