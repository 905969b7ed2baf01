"""The part of a sonogram that the network looks at, and the prompts that go with it."""

import math
from typing import NamedTuple

import numpy as np

from bsgi.core.boxes import Box

Point = tuple[float, float]  # row and column
SIDE, STRIDE = 128, 4  # of a training window, and of the network's answer, in the network's pixels
_CONTEXT, _LEAST_CONTEXT = 1.65, 1.3  # a close-up's sides over its box's
_CLICK_SIGMA = 1.25  # cells of the answer


class Window(NamedTuple):
    """A rectangle by its edges. Pixel (0, 0) reaches from 0 to 1 along both axes."""

    top: float
    left: float
    height: float
    width: float

    @classmethod
    def around(cls, centre: Point, height: float, width: float) -> "Window":
        return cls(centre[0] - height / 2, centre[1] - width / 2, height, width)

    @classmethod
    def of(cls, mask: np.ndarray) -> "Window":
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        return cls(rows[0], columns[0], rows[-1] + 1 - rows[0], columns[-1] + 1 - columns[0])

    @property
    def centre(self) -> Point:
        return self.top + self.height / 2, self.left + self.width / 2

    def holds(self, point: Point) -> bool:
        return 0 <= point[0] - self.top <= self.height and 0 <= point[1] - self.left <= self.width

    def loosened(self, shares: np.ndarray) -> "Window":
        """With its top, left, bottom and right moved outwards by these shares of its sides."""
        top, left, bottom, right = shares * np.tile(self[2:], 2)
        return Window(self.top - top, self.left - left, self.height + top + bottom, self.width + left + right)

    def scaled(self, factor: float) -> "Window":
        return Window.around(self.centre, factor * self.height, factor * self.width)

    def slices(self, shape: tuple[int, ...]) -> Box:
        """Its pixels in an image of this shape: at least two along each axis."""
        firsts = np.clip(np.round(self[:2]), 0, np.subtract(shape, 2)).astype(int)
        ends = np.clip(np.round(np.add(self[:2], self[2:])), firsts + 2, shape).astype(int)
        return tuple(map(slice, firsts.tolist(), ends.tolist()))

    def close_up(self) -> "Window":
        """The box with its surroundings. A long box is shown rounder than it is, to keep its detail."""
        mean = math.sqrt(self.height * self.width)
        sides = (max(_CONTEXT * math.sqrt(side * mean), _LEAST_CONTEXT * side) for side in self[2:])
        return Window.around(self.centre, *sides)

    def place(self, point: Point, shape: tuple[int, ...]) -> Point:
        """Where a point of the image lies, once the window is sampled to `shape`."""
        return (point[0] - self.top) / self.height * shape[0], (point[1] - self.left) / self.width * shape[1]

    def placed(self, box: "Window", shape: tuple[int, ...]) -> "Window":
        return Window(
            *self.place(box[:2], shape), box.height / self.height * shape[0], box.width / self.width * shape[1]
        )


def prompts(shape: tuple[int, ...], box: Window | None = None, click: Point | None = None) -> np.ndarray:
    """Two maps for an input of `shape`: how much of each cell the box covers, and a spot at the click."""
    rows, columns = (np.arange(side // STRIDE, dtype=np.float32) for side in shape)
    maps = np.zeros((2, len(rows), len(columns)), np.float32)
    if box:
        top, left, height, width = np.divide(box, STRIDE)
        down = (top + height - rows).clip(0, 1) - (top - rows).clip(0, 1)
        maps[0] = np.outer(down, (left + width - columns).clip(0, 1) - (left - columns).clip(0, 1))
    if click:
        away = np.add.outer((rows + 0.5 - click[0] / STRIDE) ** 2, (columns + 0.5 - click[1] / STRIDE) ** 2)
        maps[1] = np.exp(-0.5 * np.minimum(away / _CLICK_SIGMA**2, 40))
    return maps


def cut(grey: np.ndarray, window: Window, shape: tuple[int, ...]) -> np.ndarray:
    """The window's grey values, sampled to `shape`. Beyond the image they are black."""
    (down, rows), (across, columns) = (
        _sampler(window[axis] + (np.arange(count) + 0.5) * window[axis + 2] / count, grey.shape[axis])
        for axis, count in enumerate(shape)
    )
    return down @ grey[rows, columns] @ across.T


def pasted(answer: np.ndarray, window: Window, part: Box) -> np.ndarray:
    """The window's map on the pixels of a part of the image."""
    rows, columns = part
    shape = (rows.stop - rows.start, columns.stop - columns.start)
    return cut(answer, window.placed(Window(rows.start, columns.start, *shape), answer.shape), shape)


def _sampler(places: np.ndarray, size: int) -> tuple[np.ndarray, slice]:
    """A matrix that interpolates an axis linearly without aliasing, and the part of the axis that it reads."""
    reach = max(places[1] - places[0], 1)
    read = slice(int(np.clip(places[0] - reach, 0, size - 1)), int(np.clip(places[-1] + reach + 1, 1, size)))
    away = (places - 0.5).astype(np.float32)[:, None] - np.arange(read.start, read.stop, dtype=np.float32)
    weights = np.maximum(1 - np.abs(away) / np.float32(reach), 0) * ((places >= 0) & (places <= size))[:, None]
    return weights / (weights.sum(axis=1, keepdims=True) + np.float32(1e-9)), read
