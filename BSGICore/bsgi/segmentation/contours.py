"""Marching squares, and the size and shape of what it encloses."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.boxes import bounds

_CORNERS = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])  # clockwise
_DIRECTIONS = np.stack([np.sin(np.arange(180) * np.pi / 180), np.cos(np.arange(180) * np.pi / 180)])


def march(field: np.ndarray, level: float) -> np.ndarray:
    """The closed contours at `level` as (steps, start and end, row and column), clockwise round what exceeds it."""
    padded = np.empty((field.shape[0] + 2, field.shape[1] + 2))
    padded[1:-1, 1:-1] = field - level
    # Mirrored below the level, so that a region which reaches the border is closed along its pixels' outer edges.
    padded[[0, -1], 1:-1] = -np.abs(padded[[1, -2], 1:-1])
    padded[:, [0, -1]] = -np.abs(padded[:, [1, -2]])
    inside = (padded > 0).astype(np.uint8)
    corners_inside = inside[:-1, :-1] + inside[:-1, 1:] + inside[1:, 1:] + inside[1:, :-1]
    cells = np.argwhere(corners_inside % 4)
    corners = cells[:, None] + _CORNERS
    here = padded[corners[..., 0], corners[..., 1]]
    following = here[:, [1, 2, 3, 0]]
    cell, leave = np.nonzero((here > 0) & (following <= 0))
    # Each side that leaves the region joins the nearest earlier side that enters it; a saddle is thereby split.
    earlier = (leave[:, None] - (1, 2, 3)) % 4
    enter = earlier[np.arange(cell.size), (here[cell[:, None], earlier] <= 0).argmax(axis=1)]
    cell, sides = cell[:, None], np.stack([leave, enter], axis=1)
    share = here[cell, sides] / (here[cell, sides] - following[cell, sides])
    return corners[cell, sides] + share[..., None] * (_CORNERS[(sides + 1) % 4] - _CORNERS[sides]) - 1


def mask_contour(mask: np.ndarray) -> np.ndarray:
    """A contour round exactly the pixels of `mask`, without the staircase that would lengthen it."""
    window = bounds(mask)
    cut = np.zeros(tuple(part.stop - part.start + 2 for part in window))
    cut[1:-1, 1:-1] = mask[window]
    eased = ndimage.gaussian_filter(cut, 0.8, mode="constant")
    field = np.where(cut > 0, np.maximum(eased, 0.56), np.minimum(eased, 0.44))
    return march(field, 0.5) + np.array([window[0].start - 1, window[1].start - 1])


@dataclass(frozen=True, eq=False)
class Shape:
    """What a contour encloses, in the contour's units."""

    contour: np.ndarray

    @property
    def area(self) -> float:
        start, end = self.contour[:, 0], self.contour[:, 1]
        return abs(float((start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]).sum())) / 2

    @property
    def perimeter(self) -> float:
        return float(np.hypot(*(self.contour[:, 1] - self.contour[:, 0]).T).sum())

    @property
    def sphericity(self) -> float:
        """2·sqrt(π·A)/P, which is 1 for a disc."""
        return float(2 * np.sqrt(np.pi * self.area) / self.perimeter)

    def caliper_widths(self) -> np.ndarray:
        """The width at each whole degree from 0 to 179."""
        return np.ptp(self.contour[:, 0] @ _DIRECTIONS, axis=0)

    def diameters(self) -> tuple[float, float]:
        """The longest diameter, and the width at right angles to it."""
        widths = self.caliper_widths()
        return float(widths.max()), float(widths[(widths.argmax() + 90) % 180])

    @property
    def convexity(self) -> float:
        """The convex hull's perimeter, which is π times the mean width, over the contour's: 1 if it has no dents."""
        return min(float(np.pi * self.caliper_widths().mean() / self.perimeter), 1.0)
