"""Boxes round masks, as slices with which to index an array of any number of dimensions."""

from collections.abc import Sequence

import numpy as np

Box = tuple[slice, ...]
WALL_EDGES = ("top", "right", "bottom", "left")  # in the order in which `np.rot90` brings them to the top


def bounds(mask: np.ndarray) -> Box:
    """The smallest box round a mask; an empty box for an empty mask."""
    box = []
    while True:
        filled = np.nonzero(mask.any(axis=tuple(range(1, mask.ndim))) if mask.ndim > 1 else mask)[0]
        box.append(slice(int(filled[0]), int(filled[-1]) + 1) if filled.size else slice(0, 0))
        if mask.ndim == 1:
            return tuple(box)
        mask = np.asarray(mask[box[-1]].any(axis=0))


def widened(box: Box, margins: Sequence[int], shape: Sequence[int]) -> Box:
    """`box` with a margin in pixels on each axis, as far as an array of this shape goes."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, length))
        for side, margin, length in zip(box, margins, shape, strict=True)
    )
