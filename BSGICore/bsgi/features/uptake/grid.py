"""A pixel grid that smooths and measures in millimetres, and the parts of a mask on it.

Gaussian blurs are matrix products, which are several times faster than SciPy's convolutions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds, widened

Point = tuple[float, float]  # row, column
Size = float | tuple[float, float]
# A breast camera's width. It scales the search in an uncalibrated image, and is never reported.
NOMINAL_FIELD_MM = 240.0
_REACH = 7  # sigmas, beyond which lies a trillionth of a Gaussian
CROSS = ndimage.generate_binary_structure(2, 1)
_BLOCK = 48  # lines that one product yields; a taller block would mostly multiply zeros


@dataclass(frozen=True)
class PixelGrid:
    shape: tuple[int, int]
    mm: tuple[float, float]  # row and column spacing; nominal unless `calibrated`
    calibrated: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], spacing_mm: tuple[float, ...] | None) -> "PixelGrid":
        rows, columns = shape
        row_mm, column_mm = spacing_mm[-2:] if spacing_mm else (NOMINAL_FIELD_MM / max(shape),) * 2
        return cls((rows, columns), (float(row_mm), float(column_mm)), bool(spacing_mm))

    @property
    def pixel_area(self) -> float:
        return self.mm[0] * self.mm[1]

    def blur(self, image: np.ndarray, sigma_mm: Size) -> np.ndarray:
        """A Gaussian with zeros beyond the border. `image` may be a window of the grid, or a stack of images."""
        down, across = sigma_mm if isinstance(sigma_mm, tuple) else (sigma_mm, sigma_mm)
        down, across = down / self.mm[0], across / self.mm[1]
        rows, columns = image.shape[-2:]
        radii = min(int(_REACH * down) + 1, rows - 1), min(int(_REACH * across) + 1, columns - 1)
        return gaussian(image, (down, across), radii)

    def average(self, image: np.ndarray, weight: np.ndarray | None, sigma_mm: Size, empty: float = 0.0) -> np.ndarray:
        """A weighted Gaussian mean, so that what has no weight darkens no edge; `empty` where none is in reach."""
        if weight is None:  # all alike, so that one row and one column tell how much is in reach
            total = self.blur(image, sigma_mm)
            reach = self.blur(np.ones((len(image), 1)), sigma_mm) * self.blur(np.ones((1, image.shape[1])), sigma_mm)
        else:
            total, reach = self.blur(np.array([image * weight, weight]), sigma_mm)
        total += 1e-5 * empty
        reach += 1e-5
        return np.divide(total, reach, out=total)

    def pixels_averaged(self, sigma_mm: float) -> float:
        """By what factor a blur lowers the variance of independent pixels."""
        return max(4 * np.pi * sigma_mm**2 / self.pixel_area, 1.0)

    def disc(self, pixel: tuple[int, int], radius_mm: float) -> np.ndarray:
        disc, window = np.zeros(self.shape, bool), self.near(pixel, radius_mm)
        rows, columns = (
            (np.arange(part.start, part.stop) - at) * mm for part, at, mm in zip(window, pixel, self.mm, strict=True)
        )
        disc[window] = np.sqrt(rows[:, None] ** 2 + columns**2) <= radius_mm
        return disc

    def between(self, first: Point, second: Point) -> float:
        return float(np.hypot((first[0] - second[0]) * self.mm[0], (first[1] - second[1]) * self.mm[1]))

    def depth_inside(self, mask: np.ndarray) -> np.ndarray:
        """Millimetres from each pixel of `mask` to the nearest pixel outside it."""
        if mask.all():
            return np.full(mask.shape, np.inf)
        depth, window = np.zeros(mask.shape), widened(bounds(mask), (1, 1), mask.shape)
        nearest = ndimage.distance_transform_edt(mask[window], self.mm, return_distances=False, return_indices=True)
        # SciPy's own way from these to distances takes as long again.
        down = (nearest[0] - np.arange(nearest.shape[1], dtype=np.int32)[:, None]) * self.mm[0]
        across = (nearest[1] - np.arange(nearest.shape[2], dtype=np.int32)) * self.mm[1]
        down *= down
        down += np.square(across, out=across)
        np.sqrt(down, out=depth[window])
        return depth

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


def overlap(window: Box, outer: Box) -> tuple[Box, Box]:
    """The part of `window` inside `outer`: as a window of the image, and as a window of `outer`."""
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(window, outer, strict=True))
    top, left = outer[0].start, outer[1].start
    return (rows, columns), (slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left))


def difference_variance(ratio: float) -> float:
    """The share of a Gaussian blur's noise variance that is left when one `ratio` times as wide is subtracted."""
    return 1 + 1 / ratio**2 - 4 / (1 + ratio**2)


def quantile(values: np.ndarray, share: float) -> float:
    """Of one or more values, without interpolating. NumPy's own takes several times as long."""
    return float(np.sort(values)[int(share * (len(values) - 1))])


def centre(mask: np.ndarray) -> Point:
    window = bounds(mask)
    rows, columns = np.nonzero(mask[window])
    return float((rows + window[0].start).mean()), float((columns + window[1].start).mean())


def brightest(image: np.ndarray, within: np.ndarray) -> tuple[int, int]:
    """Of pixels that differ only by rounding, the first."""
    top = image[within].max(initial=-np.inf)
    row, column = divmod(int(((image >= top - 1e-12 * abs(top)) & within).argmax()), image.shape[1])
    return row, column


def parts(mask: np.ndarray) -> list[tuple[Box, np.ndarray]]:
    """The box round each connected part, and the part within that box."""
    if _is_plainly_solid(mask):
        return [(box := bounds(mask), mask[box])]
    labels, _ = ndimage.label(mask, CROSS)
    return [(box, labels[box] == label) for label, box in enumerate(ndimage.find_objects(labels), 1)]


def largest_part(mask: np.ndarray) -> np.ndarray:
    if _is_plainly_solid(mask):
        return mask
    labels, count = ndimage.label(mask, CROSS)
    return labels == np.bincount(labels[mask]).argmax() if count > 1 else mask


def part_at(seed: tuple[int, int], mask: np.ndarray) -> np.ndarray:
    """The pixels that are joined to `seed`; none if it is not in the mask."""
    if not mask[seed]:
        return np.zeros(mask.shape, bool)
    labels, _ = ndimage.label(mask, CROSS)
    return labels == labels[seed]


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """As SciPy's `binary_fill_holes`, in one labelling instead of a dilation for each pixel of distance."""
    if _is_plainly_solid(mask):
        return mask
    outside = np.ones((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    outside[1:-1, 1:-1] = ~mask
    return ndimage.label(outside, CROSS)[0][1:-1, 1:-1] != 1


def _is_plainly_solid(mask: np.ndarray) -> bool:
    """A quick proof of one part with no hole: each row, or each column, is a single run that touches the next."""
    for lines in (mask, mask.T):
        runs = np.count_nonzero(lines[:, 1:] > lines[:, :-1]) + np.count_nonzero(lines[:, 0])
        if runs == np.count_nonzero((lines[1:] & lines[:-1]).any(axis=1)) + 1:
            return True
    return False


def gaussian(image: np.ndarray, sigmas: Sequence[float], radii: Sequence[int]) -> np.ndarray:
    """Blur the last two axes, with zeros beyond the border. Each kernel is cut off at its radius; all in pixels."""
    down, across = np.empty(image.shape), np.empty(image.shape)
    _blur_down(image, sigmas[0], radii[0], down)
    _blur_down(down.swapaxes(-1, -2), sigmas[1], radii[1], across.swapaxes(-1, -2))
    return across


def _blur_down(image: np.ndarray, sigma: float, radius: int, out: np.ndarray) -> None:
    band, size = _band(sigma, radius), image.shape[-2]
    for start in range(0, size, _BLOCK):
        first = start - radius
        low, high = max(first, 0), min(start + _BLOCK + radius, size)
        weights = band[: size - start, low - first : high - first]
        np.matmul(weights, image[..., low:high, :], out=out[..., start : start + _BLOCK, :])


def mirrored_gaussian(image: np.ndarray, sigma: float, window: Box) -> np.ndarray:
    """What `scipy.ndimage.gaussian_filter(image, sigma)` has in `window`."""
    radius = int(4 * sigma + 0.5)
    for axis, (part, size) in enumerate(zip(window, image.shape, strict=True)):
        lines = np.arange(part.start - radius, part.stop + radius) % (2 * size)
        image = image.take(np.minimum(lines, 2 * size - 1 - lines), axis)
    within = tuple(slice(radius, size - radius) for size in image.shape)
    return gaussian(image, (sigma, sigma), (radius, radius))[within]


@lru_cache(maxsize=64)
def _band(sigma: float, radius: int) -> np.ndarray:
    """The kernel on each row, one place further to the right than on the row above."""
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-3)) ** 2)
    rows = np.zeros((_BLOCK, kernel.size + _BLOCK))
    rows[:, : kernel.size] = kernel / kernel.sum()
    return rows.ravel()[:-_BLOCK].reshape(_BLOCK, -1)
