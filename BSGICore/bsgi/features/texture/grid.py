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


class Grid:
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
        self.keys = (canvas.row_owner * self.base).repeat(canvas.strides[0])
        self.keys += self.levels
        self.inside_keys = self.keys[self.inside]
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
        size = self.canvas.size
        head = self.inside.copy()  # of a run along the last axis; runs, being fewer than cells, are what is joined
        head[1:] &= ~self.same[0, : size - 1]
        heads = head.nonzero()[0]
        run = np.zeros(size, np.intp)
        run[heads[1:]] = 1
        run.cumsum(out=run)
        ends = []
        for same, step in zip(self.same[1:], self.adjacent[1:], strict=True):
            touching = (same[: size - step] & (head[:-step] | head[step:])).nonzero()[0]
            ends.append((run[touching], run[step:][touching]))
        zone = _components(heads.size, *map(np.concatenate, zip(*ends, strict=True)))
        used = (zone == np.arange(zone.size)).nonzero()[0]
        return zone[run[self.inside]], used, self.keys[heads[used]]


def _components(count: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The lowest node that each node is connected to, given edges from `low` to `high`."""
    parent = np.arange(count)
    while low.size:
        np.minimum.at(parent, high, low)
        above = parent[high]
        while ((top := parent[above]) != above).any():
            parent[high] = above = top
        low = parent[low]
        apart = (low != top).nonzero()[0]
        low, high = low[apart], top[apart]
        low, high = np.minimum(low, high), np.maximum(low, high)
    while ((top := parent[parent]) != parent).any():
        parent = top
    return parent
