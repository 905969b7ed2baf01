"""Marching squares, and the size and shape of what it encloses. The meshes of shape features use its table too."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.features.uptake.grid import gaussian

_CORNERS = np.array([(0, 0), (0, 1), (1, 1), (1, 0)])  # clockwise; side k runs from corner k to the next
_SIDES = np.roll(_CORNERS, -1, axis=0) - _CORNERS
# For each pattern of corners inside, and each side: whether the side leaves the region, and the nearest earlier side
# that enters it. A step joins the two, and so a saddle is split.
_INSIDE = (np.arange(16)[:, None] >> np.arange(4) & 1).astype(bool)
LEAVES = _INSIDE & ~np.roll(_INSIDE, -1, axis=1)
ENTERED_BY = (np.arange(4) - 1 - _INSIDE[:, np.arange(4)[:, None] - (1, 2, 3)].argmin(axis=2)) % 4
_DIRECTIONS = np.stack([np.sin(np.arange(180) * np.pi / 180), np.cos(np.arange(180) * np.pi / 180)])
_MANY_POINTS = 2000  # beyond which finding their convex hull saves more time than it takes


def march(field: np.ndarray, level: float) -> np.ndarray:
    """The closed contours at `level` as (steps, start and end, row and column), clockwise round what exceeds it."""
    padded = np.empty((field.shape[0] + 2, field.shape[1] + 2))
    padded[1:-1, 1:-1] = field - level
    # Mirrored below the level, so that a region which reaches the border is closed along its pixels' outer edges.
    padded[0, 1:-1], padded[-1, 1:-1] = -np.abs(padded[1, 1:-1]), -np.abs(padded[-2, 1:-1])
    padded[:, 0], padded[:, -1] = -np.abs(padded[:, 1]), -np.abs(padded[:, -2])
    values, width = padded.ravel(), padded.shape[1]
    inside = (values > 0).view(np.uint8)
    pattern = inside[: -width - 1] + 2 * inside[1:-width] + 4 * inside[width + 1 :] + 8 * inside[width:-1]
    cells = ((pattern != 0) & (pattern != 15)).nonzero()[0]
    which, leave = LEAVES[pattern[cells]].nonzero()
    cells = cells[which]
    sides = np.array([leave, ENTERED_BY[pattern[cells], leave]]).T
    offsets = np.array([0, 1, width + 1, width, 0])
    here, following = values[cells[:, None] + offsets[sides]], values[cells[:, None] + offsets[sides + 1]]
    corners = np.array(np.divmod(cells, width)).T[:, None] + _CORNERS[sides]
    return corners + (here / (here - following))[..., None] * _SIDES[sides] - 1


def mask_contour(mask: np.ndarray) -> np.ndarray:
    """A contour round exactly the pixels of `mask`, without the staircase that would lengthen it."""
    window = bounds(mask)
    cut = np.zeros(tuple(part.stop - part.start + 2 for part in window))
    cut[1:-1, 1:-1] = mask[window]
    eased = gaussian(cut, (0.8, 0.8), (3, 3))
    field = np.where(cut > 0, np.maximum(eased, 0.56), np.minimum(eased, 0.44))
    return march(field, 0.5) + np.array([window[0].start - 1, window[1].start - 1])


def outermost(points: np.ndarray) -> np.ndarray:
    """Of many (points, axes), the corners of their convex hull, which have the same widths and diameter."""
    if len(points) <= _MANY_POINTS:
        return points
    from scipy.spatial import ConvexHull

    return points[ConvexHull(points, qhull_options="QJ").vertices]  # QJ allows points that lie in one plane


@dataclass(frozen=True, eq=False)
class ContourShape:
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

    @cached_property
    def caliper_widths(self) -> np.ndarray:
        """The width at each whole degree from 0 to 179."""
        return np.ptp(outermost(self.contour[:, 0]) @ _DIRECTIONS, axis=0)

    def diameters(self) -> tuple[float, float]:
        """The longest diameter, and the width at right angles to it."""
        widths = self.caliper_widths
        return float(widths.max()), float(widths[(widths.argmax() + 90) % 180])

    @property
    def convexity(self) -> float:
        """The convex hull's perimeter, which is π times the mean width, over the contour's: 1 if it has no dents."""
        return min(float(np.pi * self.caliper_widths.mean() / self.perimeter), 1.0)
