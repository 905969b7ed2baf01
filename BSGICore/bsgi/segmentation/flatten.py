"""Taking the anatomy out of a projection: the skin's fall-off first, then the background and the chest wall."""

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.features.uptake.breast import EDGES, Breast

SKIN_MM = 4.0  # too thin, and too uncertain, to search in
FALL_OFF_MM = 20.0
MEDIANS_MM = (60.0, 130.0)
MAX_BULGE = 1.3  # of the short median over the long one; beyond it, a lesion is filling the short one's window


class Flattened:
    """Arrays cover `window`, the breast's bounding box."""

    def __init__(self, breast: Breast) -> None:
        self.breast, self.window, grid = breast, bounds(breast.region), breast.grid
        self.along = 1 - EDGES[breast.wall][0] if breast.wall else int(np.argmax(breast.region[self.window].shape))
        self.from_skin = breast.from_skin[self.window]
        fullness = self._fullness()
        self.weight = fullness * (self.from_skin > min(SKIN_MM, self.from_skin.max() / 2))
        self.inside = self.weight > 0
        even = breast.repaired[self.window] / fullness
        # Beyond the skin the tissue is carried on, or every bend of the skin would stand out as a spot.
        beyond = grid.average(even, self.weight, self.stretched(7, 2), empty=breast.level)
        self.even = np.where(self.inside, even, beyond)
        light = np.where(self.inside, grid.average(even, self.weight, self.stretched(3, 1)), beyond)
        # The wall is a band, so a median that runs along it follows its steep profile and still ignores a lesion.
        lines, mm = light if self.along else light.T, grid.mm[self.along]
        medians = _bounded_median(lines, *(max(int(length / mm) // 2, 2) for length in MEDIANS_MM))
        background = medians if self.along else medians.T
        self.excess = (even - background) * self.weight
        self.background = np.maximum(grid.average(background, self.weight, 4.0), 0.5 * breast.level)

    def stretched(self, along_mm: float, across_mm: float) -> tuple[float, float]:
        """A size along and across the chest wall, as (rows, columns)."""
        return (across_mm, along_mm) if self.along else (along_mm, across_mm)

    def _fullness(self) -> np.ndarray:
        """The share of full uptake at each pixel's distance from the skin, as this breast shows it on average."""
        breast = self.breast
        sample = breast.region[self.window] & (self.from_skin < FALL_OFF_MM)
        if breast.wall:
            sample &= breast.from_wall[self.window] > breast.length / 4
        if not sample.any():
            return np.ones(sample.shape)
        depths = self.from_skin[sample]
        bands = (depths / max(breast.grid.mm)).astype(int)
        sizes = np.bincount(bands)
        depth, uptake = (
            np.bincount(bands, values)[sizes > 0] / sizes[sizes > 0]
            for values in (depths, breast.repaired[self.window][sample])
        )
        rising = np.maximum.accumulate(uptake) + 1e-12
        return np.interp(self.from_skin, depth, rising / rising[-1]).clip(min=0.2)


def _bounded_median(lines: np.ndarray, short_reach: int, long_reach: int) -> np.ndarray:
    """Each line's short running median, but at most `MAX_BULGE` times its long one."""
    padded = np.pad(lines, ((0, 0), (long_reach, long_reach)), mode="reflect")
    spare = long_reach - short_reach
    short = _running_median(padded[:, spare : padded.shape[1] - spare], short_reach)
    # No long median can be below this, which rules most lines out.
    least = np.partition(padded, long_reach)[:, long_reach]
    if (bulging := short.max(axis=1) > MAX_BULGE * least).any():
        short[bulging] = np.minimum(short[bulging], MAX_BULGE * _running_median(padded[bulging], long_reach))
    return short


def _running_median(padded: np.ndarray, reach: int) -> np.ndarray:
    """SciPy's median is far faster in one dimension, so the lines are laid end to end."""
    return ndimage.median_filter(padded.ravel(), 2 * reach + 1).reshape(padded.shape)[:, reach:-reach]
