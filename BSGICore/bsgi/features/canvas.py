"""Several lesions in one flat array, with a gap round each, so that a neighbour is always a fixed step away."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, product
from operator import mul

import numpy as np

from bsgi.features.distributions import unpack


@cache
def offsets(dimensions: int, in_slices: bool, distances: tuple[int, ...]) -> list[tuple[int, ...]]:
    """One of each opposite pair of moves to a neighbour. At distance 1, the first is along the last axis."""
    moves = product(range(-max(distances), max(distances) + 1), repeat=dimensions)
    return [m for m in moves if m > (0,) * dimensions and max(map(abs, m)) in distances and not (in_slices and m[0])]


class Canvas:
    """A layout: boxes of the given shapes, one after another along the first axis, `gap` empty cells apart.

    The other axes need a gap at their far end only, since it also comes before the next row's start.
    """

    def __init__(self, shapes: Sequence[tuple[int, ...]], gap: int = 1) -> None:
        heights = [shape[0] + gap for shape in shapes]
        *self.first_rows, end = accumulate(heights, initial=gap + 1)
        self.shape = (end + 1, *(max(lengths) + gap for lengths in list(zip(*shapes, strict=True))[1:]))
        self.strides = tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        self.size = math.prod(self.shape)
        self.count = len(shapes)
        # The row before a box counts as the box's, since the mesh round it starts there.
        heights[0] += gap
        heights[-1] += 2
        self.row_owner = np.arange(self.count).repeat(heights)

    def lay(self, arrays: Sequence[np.ndarray], dtype: type | np.dtype) -> np.ndarray:
        cells = np.zeros(self.shape, dtype)
        for first, array in zip(self.first_rows, arrays, strict=True):
            cells[first : first + len(array), *map(slice, array.shape[1:])] = array
        return cells.ravel()

    def steps(self, moves: Sequence[Sequence[int]]) -> list[int]:
        return [sum(map(mul, self.strides, move)) for move in moves]

    def locate(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The box that each of `cells` belongs to, and the (axes, cells) position in it, which starts at -1."""
        position, rest = np.empty((len(self.shape), cells.size), np.intp), cells + sum(self.strides)
        for axis, stride in enumerate(self.strides[:-1]):
            position[axis], rest = unpack(rest, stride)
        position[-1] = rest
        position -= 1
        owner = self.row_owner.take(position[0])
        position[0] -= np.array(self.first_rows).take(owner)
        return owner, position
