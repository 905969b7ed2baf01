"""A batch of lesions' grey levels on one canvas, with what several families need to know about neighbours."""

from collections.abc import Sequence
from functools import cached_property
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
    """A box is a lesion, or one slice of it. A cell's key is its box and level in one number, `box * base + level`."""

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
        first_keys = (canvas.row_owner * self.base).astype(np.min_scalar_type(self.key_count))
        self.keys = first_keys.repeat(canvas.strides[0]) + self.levels
        self.inside_keys = self.keys[self.inside].astype(np.intp)
        self.key_counts = np.bincount(self.inside_keys, minlength=self.key_count)
        self.voxels = self.key_counts.reshape(-1, self.base).sum(axis=1)

    @cached_property
    def same(self) -> np.ndarray:
        """(directions, cells): whether the adjacent cell has this one's level. Rows end in spare cells, all False."""
        size = self.canvas.size
        same = np.zeros((len(self.adjacent), size + max(self.adjacent)), bool)
        for row, step in zip(same, self.adjacent, strict=True):
            np.equal(self.levels[:-step], self.levels[step:], out=row[: size - step])
        same[:, :size] &= self.inside
        return same

    @cached_property
    def zones(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Connected cells of one level: each inside cell's zone number, the numbers in use, and their keys."""
        tree, roots = self._trees()
        numbered, ends = np.zeros(self.canvas.size, np.int32), []
        numbered[self.inside] = tree
        for same, step in zip(self.same, self.adjacent, strict=True):
            touching = (same[: numbered.size - step] & (numbered[:-step] != numbered[step:])).nonzero()[0]
            ends.append((numbered.take(touching), numbered[step:].take(touching)))
        zone = _components(roots.size, *(np.concatenate(end, dtype=np.intp) for end in zip(*ends, strict=True)))
        used = (zone == np.arange(zone.size)).nonzero()[0]
        return zone.take(tree), used, self.inside_keys[roots[used]]

    def _trees(self) -> tuple[np.ndarray, np.ndarray]:
        """Each inside cell's tree, and each tree's first cell, if a cell hangs on one earlier neighbour of its level.

        That leaves far fewer trees than cells to be joined into zones.
        """
        back = np.zeros(self.canvas.size, np.uint8)  # the direction to that neighbour, from 1
        for number, (same, step) in enumerate(zip(self.same.view(np.uint8), self.adjacent, strict=True), 1):
            np.maximum(back[step:], same[: back.size - step] * number, out=back[step:])
        cells, numbered = self.inside.nonzero()[0], np.zeros(back.size, np.int32)
        numbered[self.inside] = own = np.arange(cells.size)
        parent = numbered.take(cells - np.array([0, *self.adjacent]).take(back[self.inside])).astype(np.intp)
        roots, tree_of_root = (parent == own).nonzero()[0], np.empty_like(own)
        tree_of_root[roots] = np.arange(roots.size)
        return tree_of_root.take(_roots(parent)), roots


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
        parent = above
    return parent
