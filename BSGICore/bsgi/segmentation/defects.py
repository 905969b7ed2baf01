"""Hot and dead pixels: faults of one detector element, which are sharper than anything the collimator lets through."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from bsgi.boxes import bounds

CHANCE = 1e-6  # that counting noise alone makes a pixel so extreme
MAX_SPILL = 0.12  # a true spot, however small, raises its neighbours by more than this share of its height
_RING = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column])


@dataclass(frozen=True, eq=False)
class Defects:
    hot: np.ndarray
    dead: np.ndarray
    repaired: np.ndarray  # the image with each of them replaced by the median of its neighbours


def find_defects(image: np.ndarray, gain: float) -> Defects:
    """`image` is one head's; divided by `gain` it has the noise of counts."""
    hot, dead, repaired = np.zeros(image.shape, bool), np.zeros(image.shape, bool), image.copy()
    if not image.any():
        return Defects(hot, dead, repaired)
    field = bounds(image > 0)
    if min(image[field].shape) < 5:  # too little to be a field, so the zeros are not padding
        field = bounds(image >= 0)
    counts = image[field] / gain
    root = np.sqrt(counts + 3 / 8)  # whose noise is 0.5 at any level
    rows, columns = np.nonzero(np.abs(root - ndimage.uniform_filter(root, 3)) > 1.3)
    padded = np.pad(counts, 2, mode="reflect")
    inner, outer = (
        np.sort(padded[rows[:, None] + 2 + step * _RING[:, 0], columns[:, None] + 2 + step * _RING[:, 1]])
        for step in (1, 2)
    )
    value, usual, beyond = counts[rows, columns], inner[:, 3:5].mean(axis=1), outer[:, 3:5].mean(axis=1)

    # Judging by the second brightest neighbour lets a pair of hot pixels pass, but not a line source or an edge.
    spill = inner[:, 6] - np.minimum(beyond, inner[:, 2]) - 3 * np.sqrt(beyond)
    is_hot = special.gammainc(value, inner[:, 5] + 1) < CHANCE
    is_hot &= (value > 2 * inner[:, 6]) & (spill < MAX_SPILL * (value - beyond))
    is_dead = (special.gammaincc(value + 1, usual) < CHANCE) & (value < 0.2 * usual)
    is_dead &= outer[:, 2] > 0.5 * inner[:, 6]  # lit on all sides, unlike the dark side of an edge
    # The field's outermost pixels are often only partly sensitive.
    is_dead &= (rows % (counts.shape[0] - 1 or 1) > 0) & (columns % (counts.shape[1] - 1 or 1) > 0)
    hot[field][rows, columns], dead[field][rows, columns] = is_hot, is_dead
    repaired[field][rows, columns] = np.where(is_hot, usual, np.where(is_dead, inner[:, 5], value)) * gain
    return Defects(hot, dead, repaired)
