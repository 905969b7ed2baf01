"""The vertices of a lesion's mesh, and the longest distances between them."""

import math
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from bsgi.features.canvas import Canvas, offsets
from bsgi.features.distributions import Groups, stretches

_BLOCK = 256  # points whose distances to the rest are held at once


def all_vertices(canvas: Canvas, mask: np.ndarray, spacing: np.ndarray) -> list[np.ndarray]:
    """Each lesion's (vertices, axes) in mm: the points halfway between a voxel inside it and one outside."""
    cells = [(mask[:-stride] != mask[stride:]).nonzero()[0] for stride in canvas.strides]
    halves = (np.eye(len(cells)) / 2).repeat([found.size for found in cells], axis=1)
    return _by_lesion(canvas, np.concatenate(cells), halves, spacing)


def outer_vertices(canvas: Canvas, mask: np.ndarray, spacing: np.ndarray) -> list[np.ndarray]:
    """The few of those vertices that may be corners of the convex hull."""
    dimensions = len(canvas.shape)
    outer = mask.copy()
    for step in canvas.steps(offsets(dimensions, False, (1,))):  # a voxel between two others is no corner
        outer[step:-step] &= ~(mask[: -2 * step] & mask[2 * step :])
    cells = outer.nonzero()[0]
    # Nor is the middle of a voxel's face, if there is a voxel beyond that face or beyond one of its edges.
    moves = np.concatenate([np.eye(dimensions, dtype=int), -np.eye(dimensions, dtype=int)])
    steps = canvas.steps(moves.tolist())
    beyond = [step + side * (abs(side) != abs(step)) for step, side in product(steps, steps)]
    hidden = mask[cells + np.array(beyond)[:, None]].reshape(len(steps), len(steps), -1).any(axis=1)
    face, cell = (~hidden).nonzero()
    return _by_lesion(canvas, cells[cell], moves[face].T / 2, spacing)


def _by_lesion(canvas: Canvas, cells: np.ndarray, shifts: np.ndarray, spacing: np.ndarray) -> list[np.ndarray]:
    owner, position = canvas.locate(cells)
    order = owner.argsort(kind="stable")
    points = ((position + shifts) * spacing[:, owner]).T[order]
    _, starts, sizes = stretches(owner[order])
    return [points[start : start + size] for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)]


def diameter(points: np.ndarray) -> float:
    blocks = range(0, len(points), _BLOCK)
    return math.sqrt(max(cdist(points[at : at + _BLOCK], points[at:], "sqeuclidean").max() for at in blocks))


def plane_diameter(points: np.ndarray, axis: int) -> float:
    """The longest distance between two points that are level along `axis`."""
    along = points[points[:, axis].argsort()].T
    planes = Groups(along[axis])
    middle = (planes.max(along) - planes.max(-along)) / 2
    at_most = 2 * np.sqrt(planes.max(((along - planes.spread(middle)) ** 2).sum(axis=0)))
    longest = 0.0
    for plane in at_most.argsort()[::-1]:
        if at_most[plane] > longest:
            start = planes.starts[plane]
            longest = max(longest, diameter(along.T[start : start + planes.sizes[plane]]))
    return longest
