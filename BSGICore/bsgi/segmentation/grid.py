"""A pixel grid that smooths and measures in millimetres."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from bsgi.boxes import Box, bounds, widened

Point = tuple[float, float]  # row, column
Size = float | tuple[float, float]
# A breast camera's width. It scales the search in an uncalibrated image, and is never reported.
NOMINAL_FIELD_MM = 240.0


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int]
    mm: tuple[float, float]  # row and column spacing; nominal unless `calibrated`
    calibrated: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], spacing_mm: tuple[float, ...] | None) -> "Grid":
        rows, columns = shape
        row_mm, column_mm = spacing_mm[-2:] if spacing_mm else (NOMINAL_FIELD_MM / max(shape),) * 2
        return cls((rows, columns), (float(row_mm), float(column_mm)), bool(spacing_mm))

    @property
    def pixel_area(self) -> float:
        return self.mm[0] * self.mm[1]

    def blur(self, image: np.ndarray, sigma_mm: Size) -> np.ndarray:
        """A Gaussian with zeros beyond the border. `image` may be a window of the grid, or a stack of images."""
        down, across = self._kernels(image.shape[-2:], sigma_mm)
        return down @ image @ across

    def average(self, image: np.ndarray, weight: np.ndarray, sigma_mm: Size, empty: float = 0.0) -> np.ndarray:
        """A weighted Gaussian mean, so that what has no weight darkens no edge; `empty` where none is in reach."""
        total, reach = self.blur(np.stack([image * weight, weight]), sigma_mm)
        return (total + 1e-5 * empty) / (reach + 1e-5)

    def pixels_averaged(self, sigma_mm: float) -> float:
        """By what factor a blur lowers the variance of independent pixels."""
        return max(4 * np.pi * sigma_mm**2 / self.pixel_area, 1.0)

    def distance_from(self, point: Point, window: Box = (slice(None), slice(None))) -> np.ndarray:
        rows, columns = (
            (np.arange(size)[part] - at) * mm
            for size, part, at, mm in zip(self.shape, window, point, self.mm, strict=True)
        )
        return np.sqrt(rows[:, None] ** 2 + columns**2)

    def between(self, first: Point, second: Point) -> float:
        return float(np.hypot((first[0] - second[0]) * self.mm[0], (first[1] - second[1]) * self.mm[1]))

    def depth_inside(self, mask: np.ndarray) -> np.ndarray:
        """Millimetres from each pixel of `mask` to the nearest pixel outside it."""
        if mask.all():
            return np.full(mask.shape, np.inf)
        return ndimage.distance_transform_edt(mask, sampling=self.mm)

    def grow(self, mask: np.ndarray, margin_mm: float) -> np.ndarray:
        grown = np.zeros(mask.shape, bool)
        if mask.any():
            window = self.around(bounds(mask), margin_mm)
            grown[window] = self.depth_inside(~mask[window]) <= margin_mm
        return grown

    def around(self, window: Box, margin_mm: float) -> Box:
        return widened(window, [int(margin_mm / mm) + 1 for mm in self.mm], self.shape)

    def near(self, pixel: tuple[int, int], reach_mm: float) -> Box:
        return self.around((slice(pixel[0], pixel[0] + 1), slice(pixel[1], pixel[1] + 1)), reach_mm)

    def _kernels(self, shape: tuple[int, ...], sigma_mm: Size) -> list[np.ndarray]:
        sigmas = sigma_mm if isinstance(sigma_mm, tuple) else (sigma_mm, sigma_mm)
        return [_gaussian(size, sigma / mm) for size, sigma, mm in zip(shape, sigmas, self.mm, strict=True)]


@lru_cache(maxsize=32)
def _gaussian(size: int, sigma: float) -> np.ndarray:
    """The blur as a matrix: on images this small, a product is several times faster than a convolution."""
    offsets = np.arange(1 - size, size)
    kernel = np.exp(-0.5 * np.minimum((offsets / max(sigma, 1e-3)) ** 2, 100))  # the cap avoids slow subnormal numbers
    return np.lib.stride_tricks.as_strided((kernel / kernel.sum())[size - 1 :], (size, size), (-8, 8)).copy()


def overlap(window: Box, outer: Box) -> tuple[Box, Box]:
    """The part of `window` inside `outer`: as a window of the image, and as a window of `outer`."""
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(window, outer, strict=True))
    top, left = outer[0].start, outer[1].start
    return (rows, columns), (slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left))


def difference_variance(ratio: float) -> float:
    """The share of a Gaussian blur's noise variance that is left when one `ratio` times as wide is subtracted."""
    return 1 + 1 / ratio**2 - 4 / (1 + ratio**2)
