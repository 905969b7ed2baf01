"""A lesion's uptake against normal tissue and for the injected dose, and where that tissue is. All is in counts."""

from functools import cached_property
from math import ceil, expm1, log, nan

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.core.image import View
from bsgi.errors import InputError
from bsgi.features.uptake.breast import EDGES, Breast, given_view
from bsgi.features.uptake.estimates import Estimate
from bsgi.features.uptake.grid import largest_part

HIGH_SHARE = 0.3
DECAY_PER_S = log(2) / (6.0067 * 3600)  # Tc-99m
MAX_DELAY_S = 24 * 3600
SKIN_MM = 10.0
WALL_MM = 10.0
WALL_EXCESS = 1.15  # over the tissue further out, for uptake that runs on from the chest wall to be part of it
LESION_MARGIN_MM = 8.0
REGION_RADIUS_MM = 5.0
MIN_PIXELS = 12


class Uptake:
    """Uptake in one projection against one background region."""

    def __init__(self, breast: Breast, background: np.ndarray) -> None:
        self.breast = breast
        self.region = background
        self.has_background = np.count_nonzero(self.region) >= MIN_PIXELS
        self.gain = breast.gain if breast.view.are_counts else nan
        self.background = self.mean(self.region) if self.has_background else Estimate()

    def mean(self, mask: np.ndarray) -> Estimate:
        return Estimate.mean_of(self.breast.counts[mask], self.gain)

    def maximum(self, mask: np.ndarray) -> Estimate:
        return Estimate.mean_of(np.sort(self.breast.counts[mask])[-1:], self.gain)

    def ratios(self, mask: np.ndarray) -> dict[str, Estimate]:
        """The errors of the maximum and of the top 30% are those of the pixels chosen, which is an upper bound."""
        pixels = np.sort(self.breast.counts[mask])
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


def normal_tissue(breast: Breast) -> np.ndarray:
    """The breast without the chest wall and the skin's fall-off. For a source in air, the rest of the field."""
    if breast.is_source_in_air:
        rest = np.zeros(breast.grid.shape, bool)
        rest[breast.field] = ~breast.region[breast.field]
        return rest
    inner = breast.region & (breast.from_skin > min(SKIN_MM, breast.from_skin.max() / 3))
    return largest_part(inner & ~_chest_wall(breast, inner)) if breast.wall else inner


def background_region(breast: Breast, lesions: np.ndarray) -> np.ndarray:
    return normal_tissue(breast) & ~breast.grid.grow(lesions, max(LESION_MARGIN_MM, 1.5 * max(breast.grid.mm)))


def _chest_wall(breast: Breast, inner: np.ndarray) -> np.ndarray:
    """A fixed band, and what stays bright without a break from the edge of the field: wall and pectoral muscle."""
    axis, sense = EDGES[breast.wall]
    near = breast.from_wall < 0.4 * breast.length
    wall = breast.from_wall < min(WALL_MM, 0.2 * breast.length)
    if (inner & ~near).any():
        # Each line is judged by its own level further out, or a breast that is thick in the middle would be all wall.
        midway = np.abs(breast.from_wall / breast.length - 0.45) < 0.15
        further = breast.smooth.min(axis, keepdims=True, where=midway, initial=breast.smooth.max())
        bright = breast.smooth > WALL_EXCESS * np.maximum(further, np.median(breast.smooth[inner & ~near]))
        outward = (slice(None),) * axis + (slice(None, None, sense),)
        wall |= near & np.logical_and.accumulate((bright | wall)[outward], axis=axis)[outward]
    return wall


def three_regions(breast: Breast, background: np.ndarray) -> list[np.ndarray]:
    """A disc where there is most room in each third of the background, from the chest wall to the nipple."""
    grid, window = breast.grid, bounds(background)
    within = np.nonzero(background[window])
    rows, columns = within[0] + window[0].start, within[1] + window[1].start
    order = np.argsort(breast.wall_distance((rows, columns)) if breast.wall else rows, kind="stable")
    room = grid.depth_inside(np.pad(background[window], 1))[1:-1, 1:-1][within]
    middles = [third[len(third) // 4 : len(third) - len(third) // 4] for third in np.array_split(order, 3)]
    centres = [middle[room[middle].argmax()] for middle in middles]
    return [background & grid.disc((rows[at], columns[at]), max(REGION_RADIUS_MM, *grid.mm)) for at in centres]
