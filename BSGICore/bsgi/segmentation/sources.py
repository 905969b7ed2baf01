"""The default method for sources in air, such as a dish or vials: there is no background, and each is a hot spot."""

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.masks import brightest
from bsgi.segmentation.candidates import MAX_CANDIDATES, Relief, Spot
from bsgi.segmentation.contours import Shape, mask_contour

MIN_SIGNIFICANCE = 8.0


class SourceMethod:
    name = "sources in air"

    def __init__(self, breast: Breast) -> None:
        self.breast, self.above, grid = breast, breast.region, breast.grid
        self.smooth = grid.blur(breast.repaired, 0.5 * max(grid.mm))
        self.labels, _ = ndimage.label(self.above)
        totals = np.bincount(self.labels.ravel(), breast.repaired.ravel())[1:]
        self.spots = [self._spot(self.labels == label + 1) for label in np.argsort(-totals)[:MAX_CANDIDATES]]

    def _spot(self, part: np.ndarray) -> Spot:
        significance = float(np.sqrt(self.breast.repaired[part].sum() / self.breast.gain))
        sphericity = Shape(mask_contour(part) * self.breast.grid.mm).sphericity
        return Spot(brightest(self.smooth, part), significance, sphericity, significance >= MIN_SIGNIFICANCE)

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return self._spot(self.labels == self.labels[pixel])

    def relief(self, spot: Spot) -> Relief:
        grid = self.breast.grid
        window = grid.around(bounds(self.labels == self.labels[spot.pixel]), 20)
        return Relief(self.smooth[window] / self.smooth[spot.pixel], window, spot.pixel, grid.shape)
