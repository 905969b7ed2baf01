"""A batch of lesions' grey levels on one canvas, with what several families need to know about neighbours."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bsgi.features.canvas import Canvas, offsets
from bsgi.features.distributions import Columns
from bsgi.features.settings import FeatureSettings


class Matrices(NamedTuple):
    """The features of one family's matrices."""

    boxes: np.ndarray  # that each matrix is of
    keys: list[str]
    values: np.ndarray  # (features, matrices)

    @classmethod
    def of(cls, boxes: np.ndarray, columns: Columns) -> "Matrices":
        return cls(boxes, list(columns), np.array(list(columns.values())))


class TextureGrid:
    """A box is a lesion, or one slice of it. An inside cell's key is its box and level, as `box * base + level`."""

    def __init__(
        self, levels: Sequence[np.ndarray], outlines: Sequence[np.ndarray], top: np.ndarray, settings: FeatureSettings
    ) -> None:
        self.boxes, self.outlines, self.top, self.settings = levels, outlines, top, settings
        self.canvas = canvas = Canvas([box.shape for box in levels], max(settings.distances))
        self.dimensions = len(canvas.shape)
        self.in_slices = self.dimensions == 3 and settings.slice_axis is not None
        self.directions = offsets(self.dimensions, self.in_slices, (1,))
        self.adjacent = canvas.steps(self.directions)
        self.steps = canvas.steps(offsets(self.dimensions, self.in_slices, settings.distances))

        self.base = int(top.max()) + 1
        self.key_count = canvas.count * self.base
        self.levels = canvas.lay(levels, np.uint8 if self.base <= 256 else np.uint16)
        self.inside = self.levels > 0
        self.cells = self.inside.nonzero()[0]
        first_keys = (canvas.row_owner * self.base).astype(np.min_scalar_type(self.key_count))
        self.keys = (first_keys.repeat(canvas.strides[0]) + self.levels) * self.inside
        self.inside_keys = self.keys.take(self.cells).astype(np.intp)
        self.key_counts = np.bincount(self.inside_keys, minlength=self.key_count)
        self.voxels = self.key_counts.reshape(-1, self.base).sum(axis=1)

    @cached_property
    def same(self) -> np.ndarray:
        """(directions, cells): 1 where a cell has the level of the adjacent one before it, or both are outside."""
        same = np.zeros((len(self.adjacent), self.canvas.size), bool)
        for row, step in zip(same, self.adjacent, strict=True):
            np.equal(self.levels[step:], self.levels[:-step], out=row[step:])
        return same.view(np.uint8)

    @cached_property
    def zones(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Connected cells of one level: each inside cell's zone number, the numbers in use, and their keys.

        Each cell first hangs on one earlier neighbour of its level. The few links that remain then join those trees.
        """
        (own, parent), *others = self._links()
        roots, tree = (parent == own).nonzero()[0], np.empty_like(own)
        tree[roots] = zone = own[: roots.size]
        tree = tree.take(_roots(parent))
        if others:
            zone = _components(roots.size, *tree.take(np.concatenate(others, axis=1)))
        used = (zone == own[: roots.size]).nonzero()[0]
        return zone.take(tree), used, self.inside_keys.take(roots.take(used))

    def _links(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Inside cells, each with an earlier neighbour of its level. First come all: a lone cell has itself.

        A cell needs one link to each group of such neighbours that touch each other, and most have a single group.
        """
        pattern = np.zeros(self.canvas.size, np.uint16)  # bit k is the neighbour in direction k
        for same in self.same[::-1]:
            pattern += pattern
            pattern += same
        linked, place = np.arange(self.cells.size), np.empty(self.canvas.size, np.intp)
        place[self.cells] = linked
        remaining = _remaining_neighbours(tuple(self.directions))
        last_step = np.array([0, *self.adjacent]).repeat([1, *(2**bit for bit in range(len(self.adjacent)))])
        cells, waiting = self.cells, pattern.take(self.cells).astype(np.intp)
        while linked.size:
            yield linked, place.take(cells - last_step.take(waiting))
            waiting = remaining.take(waiting)
            more = (waiting != 0).nonzero()[0]
            linked, cells, waiting = linked.take(more), cells.take(more), waiting.take(more)


@cache
def _remaining_neighbours(moves: tuple[tuple[int, ...], ...]) -> np.ndarray:
    """Each pattern of neighbours without its last one, and without those that are joined to that one through others."""
    touching, last = np.zeros(1, np.intp), np.zeros(1, np.intp)
    for bit, move in enumerate(moves):
        beside = np.abs(np.subtract(moves, move)).max(axis=1) <= 1
        touching = np.append(touching, touching | beside @ 2 ** np.arange(len(moves)))
        last = np.append(last, np.full(last.size, 2**bit))
    patterns, joined = np.arange(last.size), last
    for _ in moves:
        joined = touching[joined] & patterns
    return patterns - joined


def _components(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The lowest node that each node is connected to, given both ends of each edge."""
    parent = np.arange(count)
    while one.size:
        np.minimum.at(parent, np.maximum(one, other), np.minimum(one, other))
        parent = _roots(parent)
        one, other = parent.take(one), parent.take(other)
        apart = (one != other).nonzero()[0]
        one, other = one.take(apart), other.take(apart)
    return parent


def _roots(parent: np.ndarray) -> np.ndarray:
    while np.count_nonzero((above := parent.take(parent)) != parent):
        parent = above.take(above)
    return parent
