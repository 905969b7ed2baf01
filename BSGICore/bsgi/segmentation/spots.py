"""Search a projection for spots: flatten its anatomy, then see what stands out from noise and texture at each size."""

from typing import Any

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.features.contours import ContourShape
from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.grid import difference_variance
from bsgi.segmentation.candidates import HeightMap

SKIN_MM = 4.0  # too thin, and too uncertain, to search in
FALL_OFF_MM = 20.0
MEDIANS_MM = (60.0, 130.0)
MAX_BULGE = 1.3  # of the short median over the long one; beyond it, a lesion is filling the short one's window
SIZES_MM = np.array([2.5, 3.8, 5.7, 9.0])  # Gaussians that fit lesions about four times as wide
SURROUND = 1.7  # how much wider the Gaussian is that a spot must rise above
MIN_TEXTURE, MAX_TEXTURE = 0.007, 0.033  # as shares of the tissue's uptake
THRESHOLD = 2.0  # standard deviations of noise and texture
_ANGLES = np.arange(24) * np.pi / 12
_CIRCLE = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])


class Flattened:
    """Arrays cover `window`, the breast's bounding box."""

    def __init__(self, breast: Breast) -> None:
        self.breast, self.window, grid = breast, bounds(breast.region), breast.grid
        self.along = 1 - EDGES[breast.wall][0] if breast.wall else int(np.argmax(breast.region[self.window].shape))
        self.from_skin = breast.from_skin[self.window]
        uptake_share = self._uptake_share()
        self.weight = uptake_share * (self.from_skin > min(SKIN_MM, self.from_skin.max() / 2))
        self.inside = self.weight > 0
        even = breast.counts[self.window] / uptake_share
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

    def _uptake_share(self) -> np.ndarray:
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
            for values in (depths, breast.counts[self.window][sample])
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


class SpotSearch:
    """Arrays cover the flattened window, with a first axis for size where they have three. Peaks are (n, 2) in it."""

    def __init__(self, flat: Flattened) -> None:
        self.flat, grid = flat, flat.breast.grid
        self.sizes = SIZES_MM * max(1, max(grid.mm) / 4)
        self.blurred = np.array([grid.blur(flat.excess, size) for size in self.sizes])
        rise = self.blurred - [grid.blur(flat.excess, SURROUND * size) for size in self.sizes]
        kept = difference_variance(SURROUND) / np.array([grid.pixels_averaged(size) for size in self.sizes])
        self.noise = np.sqrt(flat.breast.gain * flat.background) * np.sqrt(kept)[:, None, None]
        self.z = rise / self.noise
        self.spread = np.maximum(1.4826 * _medians(np.abs([z[flat.inside] for z in self.z])), 1)
        self._prominences = self.z / self.spread[:, None, None]
        self.prominence = self._prominences.max(axis=0) * flat.inside
        self.above = self.prominence > THRESHOLD
        self._smooth = grid.average(flat.even, None, self.sizes[0])

    def best_size(self, at: tuple[Any, ...]) -> Any:
        """The index of the size that stands out most, at a pixel or at arrays of rows and columns."""
        return self._prominences[:, *at].argmax(axis=0)

    def peaks(self, most: int) -> np.ndarray:
        apart = [2 * max(round(5 / mm), 1) + 1 for mm in self.flat.breast.grid.mm]
        peaks = np.argwhere(self.above & (self.prominence == ndimage.maximum_filter(self.prominence, apart)))
        return peaks[np.argsort(-self.prominence[tuple(peaks.T)], kind="stable")[:most]]

    def significance(self, peaks: np.ndarray) -> np.ndarray:
        """Each peak's height in standard deviations of the noise and of the texture, in the breast and round it."""
        at = tuple(peaks.T)
        which = self.best_size(at)
        size, noise = self.sizes[which], self.noise[which, *at]
        # A ring in the unflattened image tells a spot from what flattening leaves at a corner or on a fold.
        ring = self._smooth[self._rings(peaks, 1.7 * size[:, None] + 2.5)]
        height = 0.7 * self.z[which, *at] + 0.3 * (self._smooth[at] - _medians(ring[:, 0])) / noise
        around = self._rings(peaks, 2.2 * size[:, None] + np.arange(6, 40, 5))
        inside = self.flat.inside[around]
        nearby = ((self.z[which[:, None, None], *around] ** 2 * inside).sum(axis=(1, 2)) + 1) / (
            inside.sum(axis=(1, 2)) + 1
        )
        floor = MIN_TEXTURE * self.flat.background[at] / noise
        # Texture grows with size faster than its spread shows, for it is not Gaussian.
        texture = np.sqrt(0.75 * self.spread[which] ** 2 + 0.25 * nearby + floor**2) * (size / self.sizes[1]) ** 0.4
        # In an even breast only counting noise is left, which makes fewer high peaks than texture of the same spread.
        texture /= 1 + 0.25 * np.clip((1.5 - self.spread[2]) / 0.4, 0, 1) * (which < 3)
        # A large lesion would otherwise be hidden by the texture that it makes itself.
        ceiling = np.maximum(MAX_TEXTURE * self.flat.breast.level / noise, 2)
        return height / np.where(which >= 2, np.minimum(texture, ceiling), texture)

    def breadth(self, peaks: np.ndarray) -> np.ndarray:
        """1, and less for a speck that is narrower than a camera can draw a lesion: noise, or a drop on its cover."""
        finest, next_finest = self.z[0, *peaks.T], self.z[1, *peaks.T]
        return (1 - 2 * (finest / next_finest.clip(min=0.5) - 0.95)).clip(0.2, 1)

    def sphericity(self, peak: np.ndarray) -> float:
        """Of the region above half the peak's height."""
        grid, pixel = self.flat.breast.grid, (int(peak[0]), int(peak[1]))
        which = self.best_size(pixel)
        heights, window = self.blurred[max(which - 1, 0)], grid.near(pixel, 20 + 3 * self.sizes[which])
        if heights[pixel] <= 0:
            return 0.0
        height_map = HeightMap(heights[window] / heights[pixel], window, pixel, heights.shape)
        return ContourShape(height_map.contour(0.5) * grid.mm).sphericity

    def _rings(self, peaks: np.ndarray, radii_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns, each (peaks, radii, angles), of circles round the peaks."""
        mm, last = np.array([self.flat.breast.grid.mm, np.subtract(self.above.shape, 1)])[..., None, None, None]
        points = np.rint(peaks.T[..., None, None] + radii_mm[..., None] * _CIRCLE[:, None, None] / mm)
        rows, columns = np.minimum(np.maximum(points, 0), last).astype(int)
        return rows, columns


def _medians(rows: np.ndarray) -> np.ndarray:
    """As `np.median` of each row, which takes several times as long as a sort."""
    ordered, size = np.sort(rows), rows.shape[1]
    return (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2
