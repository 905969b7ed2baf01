"""A place that may be a lesion, and its outline at any level."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bsgi.core.boxes import Box
from bsgi.features.contours import march
from bsgi.features.uptake.grid import fill_holes, part_at

MAX_CANDIDATES = 6


@dataclass(frozen=True, eq=False)
class HeightMap:
    """Heights round a seed pixel, scaled so that a contour level applies to them directly."""

    heights: np.ndarray
    window: Box  # where `heights` lie in the image
    seed: tuple[int, int]
    shape: tuple[int, int]  # of the image

    @classmethod
    def peaking_at(cls, peak: tuple[int, int], heights: np.ndarray, window: Box, shape: tuple[int, int]) -> "HeightMap":
        """With its seed given within the window."""
        return cls(heights, window, (peak[0] + window[0].start, peak[1] + window[1].start), shape)

    def part(self, level: float) -> np.ndarray:
        """The pixels of the window above `level` that are joined to the seed, with their holes filled."""
        seed = self.seed[0] - self.window[0].start, self.seed[1] - self.window[1].start
        return fill_holes(part_at(seed, self.heights > level))

    def mask(self, level: float) -> np.ndarray:
        return self.placed(self.part(level))

    def placed(self, part: np.ndarray) -> np.ndarray:
        """A mask of the window as a mask of the image."""
        mask = np.zeros(self.shape, bool)
        mask[self.window] = part
        return mask

    def contour(self, level: float) -> np.ndarray:
        """Marching squares round `mask(level)`, as steps between (row, column) points of the image."""
        offset = np.abs(self.heights - level) + 1e-9
        corner = np.array([self.window[0].start, self.window[1].start])
        return march(np.where(self.part(level), offset, -offset), 0) + corner


@dataclass(frozen=True)
class Spot:
    """What a method's first two stages say about a place. One that a click starts has only its pixel."""

    pixel: tuple[int, int]
    score: float = np.nan  # by which the method ranks
    sphericity: float = np.nan
    is_lesion: bool = False
    is_broad: bool = False  # a large mass, or non-mass uptake


class OutlineMethod(Protocol):
    """The three stages: `above` is the threshold's result, `spots` are ranked, and `height_map` is outlined."""

    name: str
    above: np.ndarray

    @property
    def spots(self) -> list[Spot]: ...

    def spot_near(self, pixel: tuple[int, int]) -> Spot: ...

    def height_map(self, spot: Spot) -> HeightMap: ...


@dataclass(frozen=True, eq=False)
class Candidate:
    spot: Spot
    method: OutlineMethod

    @cached_property
    def height_map(self) -> HeightMap:
        """Made on first use: most candidates are never outlined."""
        return self.method.height_map(self.spot)
