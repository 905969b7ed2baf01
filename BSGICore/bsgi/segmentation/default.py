"""The default method: flatten, threshold to spots, rank by significance and sphericity, outline on local background."""

import numpy as np

from bsgi.segmentation.breast import Breast
from bsgi.segmentation.candidates import MAX_CANDIDATES, Relief, Spot
from bsgi.segmentation.flatten import Flattened
from bsgi.segmentation.grid import brightest
from bsgi.segmentation.settings import Settings
from bsgi.segmentation.spots import SpotSearch

SNAP_MM = 5.0  # from a click, within which the best spot is taken
MARGIN_MM = 6.0  # round a lesion, which is not yet background
FOOT_LEVEL = 0.3
LEAK_PER_MM = 0.015  # a slope away from the lesion, which keeps a low contour from running off into the glands
MAX_ROUNDS = 6


class DefaultMethod:
    def __init__(self, breast: Breast, settings: Settings, heatmap: np.ndarray | None = None) -> None:
        self.breast, self.settings, self.flat = breast, settings, Flattened(breast)
        self.name = "spot search" if heatmap is None else "spot search with heatmap"
        self.search = SpotSearch(self.flat)
        self.corner = np.array([part.start for part in self.flat.window])
        self.prior = np.ones(breast.grid.shape) if heatmap is None else _prior(breast, heatmap)
        self.above = np.zeros(breast.grid.shape, bool)
        self.above[self.flat.window] = self.search.above
        spots = self._spots(self.search.peaks(MAX_CANDIDATES))
        self.spots = sorted(
            (each for each in spots if each.score >= settings.min_score / 2), key=lambda each: -each.score
        )

    def _spots(self, peaks: np.ndarray) -> list[Spot]:
        spots, strengths = [], self.search.significance(peaks) * self.search.breadth(peaks)
        for peak, strength in zip(peaks, strengths, strict=True):
            row, column = (peak + self.corner).tolist()
            sphericity = self.search.sphericity(peak)
            score = float(
                strength * np.sqrt(sphericity) * _place_weight(self.breast, (row, column)) * self.prior[row, column]
            )
            spots.append(Spot((row, column), score, sphericity, score >= self.settings.min_score))
        return spots

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        near = self.breast.grid.distance_from(pixel, self.flat.window) <= SNAP_MM
        return self._spots(np.array([brightest(self.search.standing, near & self.breast.region[self.flat.window])]))[0]

    def relief(self, spot: Spot) -> Relief:
        """Heights run from 0 at the local background to 1 at the peak."""
        grid, peak = self.breast.grid, tuple(spot.pixel - self.corner)
        which = self.search.best_size[peak]
        size, z = self.search.sizes[which], max(self.search.z[which][peak], 4)
        # Smooth more for a faint or a broad spot, and always enough that no one pixel sets the peak.
        sigma = max(2.2 * (10 / z) ** 0.3 * (size / 3.8) ** 0.5, 0.5 * max(grid.mm))
        distance = grid.distance_from(spot.pixel, self.flat.window)
        lesion = distance <= 2 * size + 4
        for _ in range(MAX_ROUNDS):
            relief = self._relief_over_surroundings(lesion, distance <= size, sigma)
            foot = relief.part(FOOT_LEVEL)
            if np.count_nonzero(foot & ~lesion) <= 0.02 * np.count_nonzero(foot):
                break
            lesion |= grid.grow(foot, MARGIN_MM)  # it is larger than it seemed, and was counted as background
        return relief

    def _relief_over_surroundings(self, lesion: np.ndarray, middle: np.ndarray, sigma: float) -> Relief:
        flat, grid = self.flat, self.breast.grid
        # Carried under the lesion along the chest wall, and hardly across it, so that the wall's slope is kept.
        radius = np.sqrt(np.count_nonzero(lesion) * grid.pixel_area / np.pi)
        background = grid.average(
            flat.even, flat.weight * ~lesion, flat.stretched(0.9 * radius, 2.5), self.breast.level
        )
        excess = grid.blur((flat.even - background) * flat.weight, sigma)
        seed = brightest(excess, middle)
        heights = excess / max(excess[seed], 1e-9) - LEAK_PER_MM * grid.depth_inside(~lesion)
        row, column = (seed + self.corner).tolist()
        return Relief(heights, flat.window, (row, column), grid.shape)


def _place_weight(breast: Breast, pixel: tuple[int, int]) -> float:
    """1, and less where normal anatomy makes spots: the nipple, the skin, the field's edge and the muscle's corner."""
    from_skin = breast.from_skin[pixel]
    weight = min(max(from_skin / 12, 0.25), 1)
    if breast.nipple:
        weight *= min(max((breast.grid.between(pixel, breast.nipple) / 20) ** 2, 0.1), 1)
    if breast.wall:
        from_wall = breast.from_wall[pixel]
        weight *= min(max(from_wall / 10, 0.3), 1) ** 0.5
        weight *= 1 - 0.8 * max(1 - from_skin / 30, 0) * max(1 - from_wall / 60, 0)
    return float(weight)


def _prior(breast: Breast, heatmap: np.ndarray) -> np.ndarray:
    """A factor on the score: above 1 where covering the image lowers the detector's score most, below 1 elsewhere."""
    heat = breast.grid.blur(np.nan_to_num(heatmap).clip(min=0), 3.0)
    return 0.85 + 0.3 * heat / heat.max() if heat.max() > 0 else np.ones(heat.shape)
