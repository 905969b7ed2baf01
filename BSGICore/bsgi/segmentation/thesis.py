"""The method as published (Willemse): blur, keep the top tenth, take the roundest region, outline it in a crop."""

import numpy as np

from bsgi.core.boxes import Box, bounds
from bsgi.features.contours import ContourShape, mask_contour
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.grid import brightest, mirrored_gaussian, parts
from bsgi.segmentation.candidates import HeightMap, Spot
from bsgi.segmentation.settings import OutlineSettings


class ThesisMethod:
    name = "thesis"

    def __init__(self, breast: Breast, settings: OutlineSettings) -> None:
        self.breast, self.settings = breast, settings
        self.blurred, window = np.zeros(breast.grid.shape), bounds(breast.region)
        blurred = mirrored_gaussian(breast.counts, settings.sigma_pixels, window)
        np.multiply(blurred, breast.region[window], out=self.blurred[window])
        self.above = self.blurred > settings.threshold * self.blurred.max()
        self.spots = self._ranked(parts(self.above))

    def _ranked(self, regions: list[tuple[Box, np.ndarray]]) -> list[Spot]:
        """Those about as round as the roundest come first, nearest the image's centre first; then the others."""
        grid = self.breast.grid
        middle = ((grid.shape[0] - 1) / 2, (grid.shape[1] - 1) / 2)
        found = []
        for box, part in regions:
            row, column = brightest(self.blurred[box], part)
            sphericity = ContourShape(mask_contour(part) * grid.mm).sphericity
            found.append(((row + box[0].start, column + box[1].start), sphericity))
        tied = (1 - self.settings.sphericity_margin) * max((sphericity for _, sphericity in found), default=0)
        found.sort(key=lambda item: (0, grid.between(item[0], middle)) if item[1] >= tied else (1, -item[1]))
        return [Spot(pixel, sphericity, sphericity, rank == 0) for rank, (pixel, sphericity) in enumerate(found)]

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return Spot(pixel)

    def height_map(self, spot: Spot) -> HeightMap:
        size = int(self.settings.crop_pixels)
        rows, columns = (slice(max(at - size // 2, 0), at - size // 2 + size) for at in spot.pixel)
        crop = self.blurred[rows, columns]
        # The mean is over the breast: with the air in it, the contour would be the skin.
        mean = crop[self.breast.region[rows, columns]].mean()
        return HeightMap(crop / mean, (rows, columns), spot.pixel, self.breast.grid.shape)
