"""Where the tissue is in a gamma image, how bright it is and how noisy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from bsgi.core.image import View
from bsgi.detection.resampling import field_of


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
