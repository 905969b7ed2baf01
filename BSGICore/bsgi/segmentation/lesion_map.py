"""The default method where a network has marked the lesions: its marks are the candidates, and its map is outlined."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bsgi.detection.results import Mark
from bsgi.segmentation.breast import Breast
from bsgi.segmentation.candidates import MAX_CANDIDATES, Relief, Spot
from bsgi.segmentation.contours import Shape
from bsgi.segmentation.default import DefaultMethod
from bsgi.segmentation.settings import Settings

MIN_CANDIDATE = 0.05
REACH_MM = 60.0  # from its mark, the farthest that an outline goes


class LesionMapMethod:
    name = "lesion map"

    def __init__(self, breast: Breast, settings: Settings, lesion_map: np.ndarray, marks: Sequence[Mark]) -> None:
        self.breast, self.settings, self.map = breast, settings, lesion_map.astype(float)
        self.above = self.map > MIN_CANDIDATE
        pixels = [((mark.row, mark.column), mark.score) for mark in marks[:MAX_CANDIDATES]]
        self.spots = [self._spot(pixel, score) for pixel, score in pixels if self.above[pixel]]

    def _spot(self, pixel: tuple[int, int], score: float) -> Spot:
        sphericity = Shape(self._map_relief(pixel).contour(0.5) * self.breast.grid.mm).sphericity
        return Spot(pixel, score, sphericity, is_lesion=score >= self.settings.min_mark)

    @cached_property
    def _unaided(self) -> DefaultMethod:
        """For a click on a lesion that the network missed."""
        return DefaultMethod(self.breast, self.settings)

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return self._unaided.spot_near(pixel)

    def relief(self, spot: Spot) -> Relief:
        return self._map_relief(spot.pixel) if spot in self.spots else self._unaided.relief(spot)

    def _map_relief(self, pixel: tuple[int, int]) -> Relief:
        window = self.breast.grid.near(pixel, REACH_MM)
        return Relief(self.map[window] / self.map[pixel], window, pixel, self.breast.grid.shape)
