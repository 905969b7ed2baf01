"""Gaussian blurs as matrix products, which are several times faster than SciPy's convolutions."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bsgi.core.boxes import Box

_BLOCK = 48  # lines that one product yields; a taller block would mostly multiply zeros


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
