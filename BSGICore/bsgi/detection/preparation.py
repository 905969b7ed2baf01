"""Turning counts into what each recipe's network sees, and its answers back onto the source image's grid."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds
from bsgi.core.image import View

Shape = tuple[int, int]
THESIS_SHAPE = (80, 80)
_BRIGHTEST = 6.0  # times the tissue's level; keeps a faulty pixel from swamping the network


def resize(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Bilinear, with outer edges aligned. When shrinking, every source pixel contributes, so no counts are wasted."""
    down, across = (_resampling(*lengths) for lengths in zip(image.shape, shape, strict=True))
    return down @ np.ascontiguousarray(image, dtype=np.float32) @ across.T


@lru_cache(maxsize=256)
def _resampling(before: int, after: int) -> np.ndarray:
    """(after, before) weights of Pillow's bilinear filter. For small images, a product is quicker than Pillow."""
    scale = before / after
    distance = np.abs((np.arange(after)[:, None] + 0.5) * scale - np.arange(before) - 0.5)
    weights = (1 - distance / max(scale, 1)).clip(min=0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def field_of(image: np.ndarray) -> Box:
    """The smallest box that holds every non-zero pixel: the camera's field without its padding."""
    return bounds(image != 0) if image.any() else whole(image.shape)


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, length) for length in shape)


@dataclass(frozen=True)
class Framing:
    """The part of a source image that a network sees, the size that it is given, and how it is then turned."""

    source: tuple[int, ...]
    box: Box
    shape: Shape
    turns: int = 0

    def forward(self, image: np.ndarray) -> np.ndarray:
        return np.rot90(resize(image[self.box], self.shape), self.turns)

    def forward_counts(self, counts: np.ndarray) -> np.ndarray:
        """Like `forward`, but keeps the total."""
        return self.forward(counts) * np.float32(counts[self.box].size / (self.shape[0] * self.shape[1]))

    def back(self, prepared: np.ndarray) -> np.ndarray:
        restored = np.zeros(self.source, np.float32)
        restored[self.box] = resize(np.rot90(prepared, -self.turns), restored[self.box].shape)
        return restored

    def source_pixel(self, row: int, column: int) -> tuple[int, int]:
        """The source pixel under the centre of a prepared one."""
        starts = np.array([part.start for part in self.box])
        stops = np.array([part.stop for part in self.box])
        unturned = np.rot90(np.arange(self.shape[0] * self.shape[1]).reshape(self.shape), self.turns)[row, column]
        found = starts + (np.array(divmod(unturned, self.shape[1])) + 0.5) * (stops - starts) / self.shape
        return int(found[0]), int(found[1])


@dataclass(frozen=True, eq=False)
class Tissue:
    pixels: np.ndarray

    @property
    def smoothing_width(self) -> int:
        return 2 * round(max(self.pixels.shape) / 50) + 1

    @cached_property
    def smooth(self) -> np.ndarray:
        return ndimage.uniform_filter(self.pixels.clip(min=0).astype(np.float32), self.smoothing_width).clip(min=0)

    @cached_property
    def level(self) -> float:
        """The typical tissue pixel: a median weighted by the root of the value, so neither air nor hot spots decide."""
        values = np.sort(self.smooth, axis=None)
        weight = np.sqrt(values).cumsum(dtype=float)
        return float(values[np.searchsorted(weight, weight[-1] / 2)])

    @cached_property
    def mask(self) -> np.ndarray:
        return self.smooth > 0.45 * self.level

    @cached_property
    def roughness(self) -> np.ndarray:
        """Each pixel's noise: a second difference in both directions, which is blind to slopes and straight edges."""
        along_rows = ndimage.correlate1d(self.pixels.astype(np.float32), [1, -2, 1], axis=0)
        return np.abs(ndimage.correlate1d(along_rows, [1, -2, 1], axis=1)) / 6

    @cached_property
    def counts_per_unit(self) -> float:
        """The factor that makes the noise Poisson's, for pictures and rescaled images whose values are not counts."""
        if not self.mask.any():
            return 1.0
        deviation = 1.4826 * np.median(self.roughness[self.mask] / np.sqrt(self.smooth[self.mask]))
        most = 1000 / self.level  # a smoothed picture would otherwise claim any number of counts
        return float(1 / max(deviation**2, 1 / most))


def field_tissue(view: View) -> Tissue:
    """Of the view's main projection, without the padding round the camera's field."""
    pixels = view.projection()
    return Tissue(pixels[field_of(pixels)])


def thesis_framing(shape: tuple[int, ...]) -> Framing:
    return Framing(shape, whole(shape), THESIS_SHAPE)


def thesis_input(counts: np.ndarray) -> np.ndarray:
    """80 x 80, in units of the tissue's level, so that the count level does not matter."""
    small = resize(counts.clip(min=0), THESIS_SHAPE)
    return (small / (Tissue(small).level or 1)).clip(max=_BRIGHTEST)


def view_digest(view: View) -> int:
    return int(view.fingerprint[:14], 16)


def head_counts(view: View) -> np.ndarray:
    """(heads, rows, columns), scaled where need be so that the noise is that of counts."""
    heads = np.stack(view.heads).clip(min=0)
    return heads if view.are_counts else heads * np.float32(Tissue(heads[0]).counts_per_unit)
