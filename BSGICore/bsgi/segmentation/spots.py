"""Spots at several sizes in a flattened image, and how far each stands out from noise and from the tissue's texture."""

from typing import Any

import numpy as np
from scipy import ndimage

from bsgi.features.uptake.grid import difference_variance
from bsgi.segmentation.candidates import Relief
from bsgi.segmentation.contours import Shape
from bsgi.segmentation.flatten import Flattened

SIZES_MM = np.array([2.5, 3.8, 5.7, 9.0])  # Gaussians that fit lesions about four times as wide
SURROUND = 1.7  # how much wider the Gaussian is that a spot must rise above
MIN_TEXTURE, MAX_TEXTURE = 0.007, 0.033  # as shares of the tissue's uptake
THRESHOLD = 2.0  # standard deviations of noise and texture
_ANGLES = np.arange(24) * np.pi / 12
_CIRCLE = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)])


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
        self._standings = self.z / self.spread[:, None, None]
        self.standing = self._standings.max(axis=0) * flat.inside
        self.above = self.standing > THRESHOLD
        self._smooth = grid.average(flat.even, None, self.sizes[0])

    def best_size(self, at: tuple[Any, ...]) -> Any:
        """The index of the size that stands out most, at a pixel or at arrays of rows and columns."""
        return self._standings[:, *at].argmax(axis=0)

    def peaks(self, most: int) -> np.ndarray:
        apart = [2 * max(round(5 / mm), 1) + 1 for mm in self.flat.breast.grid.mm]
        peaks = np.argwhere(self.above & (self.standing == ndimage.maximum_filter(self.standing, apart)))
        return peaks[np.argsort(-self.standing[tuple(peaks.T)], kind="stable")[:most]]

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
        relief = Relief(heights[window] / heights[pixel], window, pixel, heights.shape)
        return Shape(relief.contour(0.5) * grid.mm).sphericity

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
