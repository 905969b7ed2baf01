"""Places in a breast, measured from a landmark so that they survive repositioning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class BreastFrame(NamedTuple):
    """In a projection, a place's first coordinate is the depth behind the nipple, which every view shares."""

    landmark: Sequence[float]  # as an array index
    steps_mm: Sequence[Sequence[float]]  # one step along each array axis, in the breast's own directions

    def place_of(self, index: ArrayLike) -> np.ndarray:
        """Millimetres from the landmark, of one array index or of many."""
        return np.subtract(index, self.landmark) @ np.array(self.steps_mm)

    def index_of(self, place: ArrayLike) -> np.ndarray:
        return np.asarray(place) @ np.linalg.inv(self.steps_mm) + self.landmark

    @property
    def pixel_mm(self) -> float:
        return float(np.linalg.norm(self.steps_mm, axis=1).min())
