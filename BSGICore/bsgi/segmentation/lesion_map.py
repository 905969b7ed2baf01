"""The default method where a network has marked the lesions: its marks are the candidates."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.masks import brightest
from bsgi.models.detection import Mark
from bsgi.segmentation.candidates import MAX_CANDIDATES, Relief, Spot
from bsgi.segmentation.contours import Shape
from bsgi.segmentation.default import DefaultMethod
from bsgi.segmentation.settings import Settings

MIN_CANDIDATE = 0.05
MAP_EXCESS = 0.08  # the map's best contour lies this much higher than the counts' best


class LesionMapMethod:
    name = "lesion map"

    def __init__(self, breast: Breast, settings: Settings, lesion_map: np.ndarray, marks: Sequence[Mark]) -> None:
        self.breast, self.settings, self.map = breast, settings, lesion_map.astype(float)
        self.above = (self.map > MIN_CANDIDATE) & breast.region
        # Judged by the map itself: a mark's score is calibrated, and so moves with how common lesions are at a site.
        pixels = [(mark.row, mark.column) for mark in marks if self.above[mark.row, mark.column]]
        self.spots = [self._spot(pixel) for pixel in sorted(pixels, key=lambda at: -self.map[at])[:MAX_CANDIDATES]]

    def _spot(self, pixel: tuple[int, int]) -> Spot:
        score = float(self.map[pixel])
        sphericity = Shape(self._map_relief(pixel).contour(0.5) * self.breast.grid.mm).sphericity
        return Spot(pixel, score, sphericity, is_lesion=score >= self.settings.min_mark)

    @cached_property
    def _unaided(self) -> DefaultMethod:
        return DefaultMethod(self.breast, self.settings)

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return self._unaided.spot_near(pixel)

    def relief(self, spot: Spot) -> Relief:
        """The mean of the map and the counts, which is truer than either, above all on a camera new to the network."""
        if spot not in self.spots:
            return self._unaided.relief(spot)
        counted = self._unaided.relief(self._unaided.spot_near(spot.pixel))
        mapped, heights = self._map_relief(spot.pixel), np.zeros(counted.shape)
        heights[counted.window] = counted.heights
        heights = (heights[mapped.window] + mapped.heights - MAP_EXCESS) / 2
        peak = brightest(heights, mapped.part(0.5))
        if heights[peak] < 0.5:  # the counts show nothing there
            return mapped
        return Relief.peaking_at(peak, heights / heights[peak], mapped.window, mapped.shape)

    def _map_relief(self, pixel: tuple[int, int]) -> Relief:
        window = bounds(self.breast.region)
        return Relief(self.map[window] / self.map[pixel], window, pixel, self.breast.grid.shape)
