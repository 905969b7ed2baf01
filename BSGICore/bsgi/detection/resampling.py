"""Moving between a source image's grid and the grid that a network sees."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from bsgi.core.boxes import Box, bounds

Shape = tuple[int, int]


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
