"""The frame in which a gamma view's lesions keep their place from one visit to the next."""

import numpy as np

from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.grid import Point
from bsgi.visits.frame import BreastFrame

_STEADY_PART = (0.15, 0.85)  # of the breast's length: clear of the chest wall and of the tip


def breast_frame(breast: Breast, nipple: Point | None = None) -> BreastFrame | None:
    """Places are (behind the tip, beside the midline). None without a chest wall or a pixel size.

    The midline is fitted to the middle of the breast at each depth, so it leans as the breast does.
    """
    if not (breast.wall and breast.grid.calibrated):
        return None
    axis, sense = EDGES[breast.wall]
    region = breast.region.T if axis else breast.region  # a line for each depth
    lines = np.flatnonzero(region.any(axis=1))[::sense]
    steady = lines[int(_STEADY_PART[0] * len(lines)) : int(_STEADY_PART[1] * len(lines)) + 1]
    if len(steady) < 2:
        return None
    middles = region[steady] @ np.arange(region.shape[1]) / region[steady].sum(axis=1)
    lean, start = map(float, np.polyfit(steady, middles, 1))
    tip = float(nipple[axis] if nipple else lines[-1])
    depth_mm, side_mm = breast.grid.mm[axis], breast.grid.mm[1 - axis]
    landmark, steps = (tip, start + lean * tip), ((-sense * depth_mm, -lean * side_mm), (0.0, side_mm))
    return BreastFrame(landmark[::-1], steps[::-1]) if axis else BreastFrame(landmark, steps)
