"""Turning counts into what each recipe's network sees, and its answers back onto the source image's grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image
from scipy import ndimage

from bsgi.core.boxes import Box, bounds
from bsgi.core.image import View

Shape = tuple[int, int]
THESIS_SHAPE = (80, 80)
_BRIGHTEST = 6.0  # times the tissue's level; keeps a faulty pixel from swamping the network
_SIDE_RANGE = (8, 384)  # bounds the work for any input that a user insists on scoring


def resize(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Bilinear, with outer edges aligned. When shrinking, every source pixel contributes, so no counts are wasted."""
    picture = Image.fromarray(np.ascontiguousarray(image, dtype=np.float32))
    return np.array(picture.resize(shape[::-1], Image.Resampling.BILINEAR))


def field_of(image: np.ndarray) -> Box:
    """The smallest box that holds every non-zero pixel: the camera's field without its padding."""
    return bounds(image != 0) if image.any() else whole(image.shape)


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, length) for length in shape)


@dataclass(frozen=True)
class Framing:
    """The part of a source image that a network sees, and the size that it is given."""

    source: tuple[int, ...]
    box: Box
    shape: Shape

    def forward(self, image: np.ndarray) -> np.ndarray:
        return resize(image[self.box], self.shape)

    def forward_counts(self, counts: np.ndarray) -> np.ndarray:
        """Like `forward`, but keeps the total."""
        return self.forward(counts) * np.float32(counts[self.box].size / (self.shape[0] * self.shape[1]))

    def back(self, prepared: np.ndarray) -> np.ndarray:
        restored = np.zeros(self.source, np.float32)
        restored[self.box] = resize(prepared, restored[self.box].shape)
        return restored

    def source_pixel(self, row: int, column: int) -> tuple[int, int]:
        """The source pixel under the centre of a prepared one."""
        starts = np.array([part.start for part in self.box])
        stops = np.array([part.stop for part in self.box])
        found = starts + (np.array([row, column]) + 0.5) * (stops - starts) / self.shape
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


@dataclass(frozen=True)
class MapGrid:
    """The map network's grid: square pixels of one size. Without a pixel size, the longer side gets a fixed length."""

    pixel_mm: float | None = 2.5  # None for a model that learnt without pixel sizes
    uncalibrated_side: int = 96

    def framing(self, counts: np.ndarray, spacing: tuple[float, ...] | None, zoom: float = 1) -> Framing:
        box = field_of(counts)
        scale = (
            np.divide(spacing, self.pixel_mm)
            if spacing and self.pixel_mm
            else self.uncalibrated_side / max(counts.shape)
        )
        rows, columns = np.rint(np.multiply(counts[box].shape, scale * zoom)).clip(*_SIDE_RANGE)
        return Framing(counts.shape, box, (int(rows), int(columns)))


def view_digest(view: View) -> int:
    return int(view.fingerprint[:14], 16)


def head_counts(view: View) -> np.ndarray:
    """(heads, rows, columns), scaled where need be so that the noise is that of counts."""
    heads = np.stack(view.heads).clip(min=0)
    return heads if view.are_counts else heads * np.float32(Tissue(heads[0]).counts_per_unit)


def map_input(heads: np.ndarray, framing: Framing) -> np.ndarray:
    """(2, H, W): the heads' sum and their difference, which is zero for a single head."""
    prepared = [framing.forward_counts(head) for head in heads]
    return np.stack([np.sum(prepared, axis=0), prepared[0] - prepared[-1]])
