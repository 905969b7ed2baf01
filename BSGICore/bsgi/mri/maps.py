"""Voxel by voxel: how much the signal rises with contrast, and what it does next."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsgi.mri.loading import Phases

KINETICS = ("persistent", "plateau", "washout")  # the values 1, 2 and 3 of the map
KINETIC_COLOURS = dict(zip(KINETICS, ((60, 120, 255), (255, 214, 0), (230, 40, 40)), strict=True))
MAP_NAMES = ("subtraction1", "subtraction2", "percent_enhancement", "signal_enhancement_ratio", "kinetics")
LEAST_ENHANCEMENT = 50  # percent; below it BI-RADS calls the early rise slow
PLATEAU = 10  # percent change from the first post-contrast phase to the late one
_HIGHEST_RATIO = 5.0
_HIGHEST_PERCENT = 2000


@dataclass(frozen=True, eq=False)
class Maps:
    """Volumes on the exam's grid. Those of floats are large, so they are made when asked for and are not kept."""

    phases: Phases
    subtraction1: np.ndarray
    body: np.ndarray
    enhancing: np.ndarray  # flat indices within the body; the ratio and the kinetics are 0 elsewhere
    floor: float  # signal under it is noise

    @property
    def subtraction2(self) -> np.ndarray:
        return subtracted(self.phases.post2, self.phases.pre)

    @property
    def percent_enhancement(self) -> np.ndarray:
        """100 (post1 − pre) / pre; 0 in air."""
        percent = np.empty(self.body.shape, np.float32)
        for plane, rise, pre, inside in zip(percent, self.subtraction1, self.phases.pre, self.body, strict=True):
            plane[:] = self._percent(rise, pre, inside)  # a slice stays in the cache
        return percent

    @property
    def signal_enhancement_ratio(self) -> np.ndarray:
        """(post1 − pre) / (late − pre)."""
        ratio, phases = np.zeros(self.body.shape, np.float32), self.phases
        pre, post1, late = (volume.take(self._rising) for volume in (phases.pre, phases.post1, phases.late))
        ratio.put(self._rising, enhancement_ratio(pre, post1, late))
        return ratio

    @cached_property
    def kinetics(self) -> np.ndarray:
        kinetics, where = np.zeros(self.body.shape, np.uint8), self._rising
        kinetics.put(where, kinetic_class(self.phases.post1.take(where), self.phases.late.take(where)))
        return kinetics

    @cached_property
    def _rising(self) -> np.ndarray:
        rise, pre, inside = (volume.take(self.enhancing) for volume in (self.subtraction1, self.phases.pre, self.body))
        return self.enhancing[self._percent(rise, pre, inside) >= LEAST_ENHANCEMENT]

    def _percent(self, rise: np.ndarray, pre: np.ndarray, inside: np.ndarray) -> np.ndarray:
        share = np.divide(rise, pre, out=np.zeros(rise.shape, np.float32), where=inside & (pre > self.floor))
        return (100 * share).clip(-100, _HIGHEST_PERCENT)


def subtracted(post: np.ndarray, pre: np.ndarray) -> np.ndarray:
    """As 16-bit integers where that loses nothing, which halves the memory."""
    whole = np.empty(pre.shape, np.int16)
    for plane, after, before in zip(whole, post, pre, strict=True):
        with np.errstate(invalid="ignore"):
            plane[:] = rise = np.subtract(after, before, dtype=np.float32)
        if not np.array_equal(plane, rise):
            return np.subtract(post, pre, dtype=np.float32)
    return whole


def enhancement_ratio(pre: np.ndarray, post1: np.ndarray, late: np.ndarray) -> np.ndarray:
    """Capped, since a signal that washes out to where it began would give infinity."""
    rise = np.maximum(post1 - pre, np.finfo(np.float32).tiny * _HIGHEST_RATIO)
    return rise / np.maximum(late - pre, rise / _HIGHEST_RATIO)


def kinetic_class(post1: np.ndarray, late: np.ndarray) -> np.ndarray:
    change = 100 * (late - post1)
    return (1 + (change <= PLATEAU * post1) + (change < -PLATEAU * post1)).astype(np.uint8)
