"""The grid of occlusion windows over an image."""

from dataclasses import dataclass

import numpy as np

from bsgi.errors import InputError


@dataclass(frozen=True)
class Windows:
    """Square windows, `stride` apart. As in Captum, the last ones are cut short at the image's edge."""

    shape: tuple[int, int]
    size: int
    stride: int

    def __post_init__(self) -> None:
        if self.size > min(self.shape):
            raise InputError(f"An occlusion window of {self.size} does not fit a prepared image of {self.shape}.")

    @property
    def covers(self) -> tuple[np.ndarray, np.ndarray]:
        """For rows and for columns, a (windows, pixels) array that is true where a window covers a pixel."""
        return self._cover(self.shape[0]), self._cover(self.shape[1])

    def spread(self, drops: np.ndarray) -> np.ndarray:
        """From one value a window to each pixel's mean over the windows that cover it."""
        rows, columns = (cover / cover.sum(axis=0) for cover in self.covers)
        return np.einsum("ic,cj->ij", np.einsum("ri,rc->ic", rows, drops), columns).astype(np.float32)

    def _cover(self, length: int) -> np.ndarray:
        offsets = np.arange(length) - np.arange(0, length - self.size + self.stride, self.stride)[:, None]
        return (offsets >= 0) & (offsets < self.size)
