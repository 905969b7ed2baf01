"""The default method: flatten the background and chest wall, find spots at three sizes, and weigh their roundness."""

import numpy as np
from scipy import ndimage

from bsgi.segmentation.breast import EDGES, Breast
from bsgi.segmentation.candidates import Relief, Spot
from bsgi.segmentation.grid import brightest
from bsgi.segmentation.settings import Settings

SIZES_MM = (2.5, 3.8, 5.7)
MEDIAN_MM = 50.0
REACH_MM = 40.0
MAX_CANDIDATES = 6


def running_median(image: np.ndarray, axis: int, length: int) -> np.ndarray:
    """SciPy's median is far faster in one dimension, so the lines are padded and laid end to end."""
    lines, half = np.moveaxis(image, axis, 1), length // 2
    padded = np.pad(lines, ((0, 0), (half, half)), mode="reflect")
    medians = ndimage.median_filter(padded.ravel(), 2 * half + 1).reshape(padded.shape)
    return np.moveaxis(medians[:, half : half + lines.shape[1]], 1, axis)


class DefaultMethod:
    def __init__(self, breast: Breast, settings: Settings, heatmap: np.ndarray | None = None) -> None:
        self.breast, grid = breast, breast.grid
        along = 1 - EDGES[breast.wall][0] if breast.wall else 0
        light = grid.average(breast.repaired, breast.in_field, (3.0, 1.0) if along == 0 else (1.0, 3.0))
        self.background = np.zeros(grid.shape)
        self.background[breast.field] = running_median(light[breast.field], along, int(MEDIAN_MM / grid.mm[along]))
        self.flat = (breast.repaired - self.background) * breast.in_field
        noise = np.sqrt(breast.gain * np.maximum(self.background, 0.6 * breast.level))
        z = np.max([grid.blur(self.flat, size) * np.sqrt(grid.pixels_averaged(size)) for size in SIZES_MM], axis=0)
        self.z = z / noise * breast.region
        self.above = self.z > 2.5
        peaks = np.argwhere(self.above & (self.z == ndimage.maximum_filter(self.z, 5)))
        peaks = peaks[np.argsort(-self.z[tuple(peaks.T)])[:MAX_CANDIDATES]]
        self.spots = [Spot((int(r), int(c)), float(self.z[r, c]), 1.0, self.z[r, c] > 7) for r, c in peaks]

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return Spot(brightest(self.z, self.breast.grid.distance_from(pixel) < 6), 0, 1, False)

    def relief(self, spot: Spot) -> Relief:
        window = self.breast.grid.near(spot.pixel, REACH_MM)
        heights = self.breast.grid.blur(self.flat, 2.5)
        return Relief(heights[window] / heights[spot.pixel], window, spot.pixel, self.breast.grid.shape)
