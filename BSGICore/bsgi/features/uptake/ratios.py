"""A lesion's uptake against the background, and uptake for the injected dose. All of it is read from raw counts."""

from functools import cached_property
from math import ceil, expm1, log, nan

import numpy as np

from bsgi.core.image import View
from bsgi.errors import InputError
from bsgi.features.uptake.background import MIN_PIXELS, background_region, three_regions
from bsgi.features.uptake.breast import Breast, given_view
from bsgi.features.uptake.estimates import Estimate

HIGH_SHARE = 0.3
DECAY_PER_S = log(2) / (6.0067 * 3600)  # Tc-99m
MAX_DELAY_S = 24 * 3600


class Uptake:
    """Uptake in one projection against one background region. Hot and dead pixels are left out of everything."""

    def __init__(self, breast: Breast, background: np.ndarray) -> None:
        self.breast = breast
        self.sound = ~(breast.hot | breast.dead)
        self.region = background & self.sound
        self.has_background = np.count_nonzero(self.region) >= MIN_PIXELS
        self.gain = breast.gain if breast.view.are_counts else nan
        self.background = self.mean(self.region) if self.has_background else Estimate()

    def mean(self, mask: np.ndarray) -> Estimate:
        return Estimate.mean_of(self.breast.counts[mask & self.sound], self.gain)

    def maximum(self, mask: np.ndarray) -> Estimate:
        return Estimate.mean_of(np.sort(self.breast.counts[mask & self.sound])[-1:], self.gain)

    def ratios(self, mask: np.ndarray) -> dict[str, Estimate]:
        """The errors of the maximum and of the top 30% are those of the pixels chosen, which is an upper bound."""
        pixels = np.sort(self.breast.counts[mask & self.sound])
        high = Estimate.mean_of(pixels[pixels.size - ceil(round(HIGH_SHARE * pixels.size, 6)) :], self.gain)
        maximum = self.maximum(mask)
        return {
            "tbr_mean": self.mean(mask) / self.background,
            "tbr_max": maximum / self.background,
            "tbr_high": high / self.background,
            "tbr_three_region": maximum / self._three_region_mean,
            "cov": self._variation(pixels),
        }

    def per_second(self, mean: Estimate) -> Estimate:
        """Counts a pixel, as counts a pixel and second, by which views of different length can be compared."""
        view = self.breast.view
        return mean / Estimate(view.duration_s, 0) if view.are_counts and view.duration_s else Estimate()

    def per_dose(self, mean: Estimate) -> Estimate:
        """Counts a pixel, as decay-corrected counts per cm², MBq and minute for one head."""
        view, grid = self.breast.view, self.breast.grid
        if not (view.are_counts and grid.calibrated):
            return Estimate()
        return mean / Estimate(grid.pixel_area / 100 * mbq_minutes(view), 0)

    @cached_property
    def _three_region_mean(self) -> Estimate:
        if not self.has_background:
            return Estimate()
        means = [self.mean(region) for region in three_regions(self.breast, self.region)]
        total = sum(mean.value for mean in means)
        if not total > 0:
            return Estimate()
        return Estimate(total / 3, float(np.linalg.norm([mean.value * mean.error for mean in means])) / total)

    def _variation(self, pixels: np.ndarray) -> Estimate:
        if not pixels.size or pixels.mean() <= 0:
            return Estimate()
        mean, deviation = float(pixels.mean()), float(pixels.std())
        if deviation == 0:
            return Estimate(0.0)
        slopes = ((pixels - mean) / deviation**2 - 1 / mean) / pixels.size  # of log COV, for each pixel
        return Estimate(deviation / mean, float(np.sqrt(self.gain * (slopes**2 * pixels.clip(min=0)).sum())))


def mbq_minutes(view: View) -> float:
    """The injected activity, decaying, integrated over the acquisition; NaN unless dose and times are all known."""
    if not (view.dose_mbq and view.duration_s and view.injected and view.acquired):
        return nan
    delay_s = (view.acquired - view.injected).total_seconds()
    if not 0 <= delay_s <= MAX_DELAY_S:
        return nan
    return (
        view.dose_mbq
        * float(np.exp(-DECAY_PER_S * delay_s))
        * -expm1(-DECAY_PER_S * view.duration_s)
        / DECAY_PER_S
        / 60
    )


def checked_mask(mask: np.ndarray, breast: Breast, name: str) -> np.ndarray:
    if np.shape(mask) != breast.grid.shape:
        raise InputError(f"{name} has the shape {np.shape(mask)}, but {breast.view.source} has {breast.grid.shape}.")
    if not np.any(mask):
        raise InputError(f"{name} is empty: it has 0 pixels, and measuring needs at least 1.")
    return np.asarray(mask) != 0


def measure_uptake(
    image: View | np.ndarray,
    mask: np.ndarray,
    spacing: tuple[float, ...] | None = None,
    others: np.ndarray | None = None,
) -> dict[str, float]:
    """The four TBRs and the COV of one lesion; NaN without a background. `others` masks the image's other lesions."""
    breast = Breast(given_view(image, spacing))
    mask = checked_mask(mask, breast, "The mask")
    background = background_region(breast, mask if others is None else mask | (others != 0))
    return {name: ratio.value for name, ratio in Uptake(breast, background).ratios(mask).items()}
