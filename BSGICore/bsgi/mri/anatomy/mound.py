"""The landmarks of one breast, by which a place in it is told. They move with it from one visit to the next."""

from dataclasses import dataclass

import numpy as np

from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import point_mm
from bsgi.tables import Row

_SMALLEST_MOUND_ML = 30
_TIP_MM = 6


@dataclass(frozen=True, eq=False)
class Mound:
    """Points in LPS millimetres. The foremost part of the breast stands for its nipple."""

    side: str
    centre: np.ndarray
    nipple: np.ndarray

    def place_of(self, point: np.ndarray) -> Row:
        leftward, _, upward = point - self.nipple
        across = "outer" if (leftward > 0) == (self.side == "L") else "inner"
        row: Row = {f"in_breast_{axis}_mm": float(mm) for axis, mm in zip("lps", point - self.centre, strict=True)}
        row["nipple_distance_mm"] = float(np.linalg.norm(point - self.nipple))
        return row | {"quadrant": f"{'upper' if upward > 0 else 'lower'} {across}" if self.side else ""}


def find_mound(mask: np.ndarray, coarse: Phases, side: str) -> Mound | None:
    points = point_mm(np.argwhere(mask), coarse.geometry)
    if len(points) * coarse.spacing.prod() < 1000 * _SMALLEST_MOUND_ML:
        return None
    return Mound(side, points.mean(axis=0), points[points[:, 1] <= points[:, 1].min() + _TIP_MM].mean(axis=0))
