"""The mesh round a mask: its facets, its vertices and the longest distances between them.

A cell's facets depend on its pattern of corners inside the lesion, in which bit k is the kth corner in array order.
They are derived from marching squares, and treat all axes alike, so that flipping or turning a lesion changes nothing.
"""

import math
from functools import cache
from itertools import pairwise, product

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from bsgi.features.canvas import Canvas, offsets
from bsgi.features.contours import ENTERED_BY, LEAVES, outermost
from bsgi.features.distributions import Groups, stretches

Point = tuple[float, ...]
Facet = tuple[Point, Point]  # its centre, and its outward area vector
_ROUND_A_SQUARE = ((0, 0), (1, 0), (1, 1), (0, 1))
_BLOCK = 256  # points whose distances to the rest are held at once


def _square_cuts(ring: list[tuple[int, ...]], inside: set[tuple[int, ...]]) -> dict[Point, Point]:
    """Start and end of the steps that marching squares takes across the square with these corners."""
    pattern = sum(1 << bit for bit, corner in enumerate(ring) if corner in inside)
    middles = [tuple((a + b) / 2 for a, b in zip(*side, strict=True)) for side in pairwise([*ring, ring[0]])]
    return {middles[side]: middles[ENTERED_BY[pattern, side]] for side in range(4) if LEAVES[pattern, side]}


def _polygons(inside: set[tuple[int, ...]]) -> list[list[Point]]:
    """The cuts across a cube's six faces, joined into closed loops."""
    cuts: dict[Point, Point] = {}
    for axis, face in product(range(3), (0, 1)):
        turned = [(face, *corner) for corner in _ROUND_A_SQUARE[:: 1 if face == 0 else -1]]
        cuts |= _square_cuts([corner[-axis:] + corner[:-axis] for corner in turned], inside)
    loops = []
    while cuts:
        loop = [next(iter(cuts))]
        while (following := cuts.pop(loop[-1])) != loop[0]:
            loop.append(following)
        loops.append(loop)
    return loops


@cache
def _triangle(first: Point, second: Point, third: Point) -> Facet:
    u, v = ([b - a for a, b in zip(first, end, strict=True)] for end in (second, third))
    centre = tuple(sum(along) / 3 for along in zip(first, second, third, strict=True))
    return centre, ((u[1] * v[2] - u[2] * v[1]) / 2, (u[2] * v[0] - u[0] * v[2]) / 2, (u[0] * v[1] - u[1] * v[0]) / 2)


def _triangulations(loop: list[Point]) -> list[list[Facet]]:
    if len(loop) < 3:
        return [[]]
    return [
        [*before, *after, _triangle(loop[0], loop[apex], loop[-1])]
        for apex in range(1, len(loop) - 1)
        for before, after in product(_triangulations(loop[: apex + 1]), _triangulations(loop[apex:]))
    ]


def _spanned(loop: list[Point]) -> list[Facet]:
    """A bent loop can be spanned in several ways. The classic table's is the largest; we average over ties."""
    ways = _triangulations(loop)
    areas = [round(sum(math.hypot(*vector) for _, vector in way), 9) for way in ways]
    largest = [way for way, area in zip(ways, areas, strict=True) if area == max(areas)]
    return [(point, tuple(part / len(largest) for part in vector)) for way in largest for point, vector in way]


def _facets(dimensions: int, pattern: int) -> list[Facet]:
    inside = {corner for bit, corner in enumerate(product((0, 1), repeat=dimensions)) if pattern >> bit & 1}
    if dimensions == 3:
        return [facet for loop in _polygons(inside) for facet in _spanned(loop)]
    cuts = _square_cuts(list(_ROUND_A_SQUARE), inside)
    return [(((a + c) / 2, (b + d) / 2), (d - b, a - c)) for (a, b), (c, d) in cuts.items()]


class CellTable:
    """What each pattern adds to a mesh's size."""

    def __init__(self, dimensions: int) -> None:
        self._count = 2**2**dimensions
        found = [_facets(dimensions, pattern) for pattern in range(self._count)]
        self._pattern = np.arange(self._count).repeat([len(facets) for facets in found])
        points, self._vectors = np.array([facet for facets in found for facet in facets]).swapaxes(0, 1)
        # Of the position along the first axis, in a cell at the origin; and what each step from there adds.
        self.flux = self._by_pattern(points[:, 0] * self._vectors[:, 0])
        self.flux_per_row = self._by_pattern(self._vectors[:, 0])

    def surfaces(self, spacing: tuple[float, ...]) -> np.ndarray:
        return self._by_pattern(np.linalg.norm(self._vectors * math.prod(spacing) / spacing, axis=1))

    def _by_pattern(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._pattern, values, self._count)


cell_table = cache(CellTable)


def crofton_lengths(spacing: tuple[float, ...]) -> np.ndarray:
    """Each 2D pattern's share of a perimeter, from the lines in four directions that cross the outline there.

    Marching squares follows the pixels' staircase, and so makes a disc's perimeter over 5% too long.
    """
    down, across = spacing
    slant = math.atan2(down, across)
    top_left, top_right, bottom_left, bottom_right = np.arange(16) >> np.arange(4)[:, None] & 1
    level = ((top_left ^ top_right) + (bottom_left ^ bottom_right)) / 2 * slant * down
    upright = ((top_left ^ bottom_left) + (top_right ^ bottom_right)) / 2 * (math.pi / 2 - slant) * across
    diagonal = ((top_left ^ bottom_right) + (top_right ^ bottom_left)) * math.pi / 4 * down * math.cos(slant)
    return (level + upright + diagonal) / 2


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
    rows = cells // canvas.shape[-1]
    at_an_end = np.ones(cells.size, bool)
    at_an_end[1:-1] = rows[:-2] != rows[2:]
    cells = cells[at_an_end]  # however far along its row those two are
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


def hull_size(points: np.ndarray) -> tuple[float, float]:
    """The volume and surface of the convex hull of (points, axes)."""
    if points.shape[1] == 2:
        hull = ConvexHull(points)
        return hull.volume, hull.area
    # Qhull is twice as fast if it may shake the points, so that no four share a plane. The sizes use the true points.
    first, second, third = (points - points[0]).T[:, ConvexHull(points, qhull_options="QJ").simplices.T].swapaxes(0, 1)
    u, v = second - first, third - first
    normals = u[[1, 2, 0]] * v[[2, 0, 1]] - u[[2, 0, 1]] * v[[1, 2, 0]]
    return np.abs((first * normals).sum(axis=0)).sum() / 6, np.sqrt((normals * normals).sum(axis=0)).sum() / 2


def diameter(points: np.ndarray) -> float:
    """The longest distance between two of (points, axes)."""
    if len(points) > _BLOCK:
        # Both ends lie far enough from the middle to span at least the longest distance from one remote point.
        radii = cdist([(points.min(axis=0) + points.max(axis=0)) / 2], points)[0]
        at_least = cdist(points[[radii.argmax()]], points).max()
        points = outermost(points[radii + radii.max() >= at_least * (1 - 1e-9)])
    blocks = range(0, len(points), _BLOCK)
    return math.sqrt(max(cdist(points[at : at + _BLOCK], points[at:], "sqeuclidean").max() for at in blocks))


def plane_diameter(points: np.ndarray, axis: int) -> float:
    """The longest distance between two points that are level along `axis`."""
    along = points[points[:, axis].argsort()].T
    planes = Groups(along[axis])
    middle = (planes.max(along) - planes.max(-along)) / 2
    at_most = 2 * np.sqrt(planes.max(((along - planes.spread(middle)) ** 2).sum(axis=0)))
    longest, in_plane = 0.0, np.delete(along, axis, 0).T
    for plane in at_most.argsort()[::-1]:
        if at_most[plane] > longest:
            start = planes.starts[plane]
            longest = max(longest, diameter(in_plane[start : start + planes.sizes[plane]]))
    return longest
