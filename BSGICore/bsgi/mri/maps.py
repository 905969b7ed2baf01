"""Voxel by voxel: how much the signal rises with contrast, and what it does next."""

from dataclasses import dataclass

import numpy as np

from bsgi.mri.loading import Phases

KINETICS = ("persistent", "plateau", "washout")  # the values 1, 2 and 3 of the map
KINETIC_COLOURS = dict(zip(KINETICS, ((60, 120, 255), (255, 214, 0), (230, 40, 40)), strict=True))
LEAST_ENHANCEMENT = 50  # percent; below it BI-RADS calls the early rise slow
PLATEAU = 10  # percent change from the first post-contrast phase to the late one
_HIGHEST_RATIO = 5.0
_HIGHEST_PERCENT = 2000


@dataclass(frozen=True, eq=False)
class Maps:
    """Volumes on the exam's grid. The last two are 0 in the chest and where nothing enhances."""

    subtraction1: np.ndarray
    subtraction2: np.ndarray
    percent_enhancement: np.ndarray  # 100 (post1 − pre) / pre; 0 in air
    signal_enhancement_ratio: np.ndarray  # (post1 − pre) / (late − pre)
    kinetics: np.ndarray


def enhancement_maps(phases: Phases, first: np.ndarray, body: np.ndarray, enhancing: np.ndarray, floor: float) -> Maps:
    """`first` is the first subtraction. Signal under `floor` is noise. Ratios and kinetics are given in `enhancing`."""
    percent = np.zeros(first.shape, np.float32)
    for plane, rise, pre, inside in zip(percent, first, phases.pre, body, strict=True):  # a slice stays in the cache
        np.divide(rise, pre, out=plane, where=inside & (pre > floor))
        plane *= 100
        plane.clip(-100, _HIGHEST_PERCENT, out=plane)
    where = np.flatnonzero(enhancing)
    where = where[percent.take(where) >= LEAST_ENHANCEMENT]
    pre, post1, late = (volume.take(where) for volume in (phases.pre, phases.post1, phases.late))
    ratio, kinetics = np.zeros(first.shape, np.float32), np.zeros(first.shape, np.uint8)
    ratio.put(where, enhancement_ratio(pre, post1, late))
    kinetics.put(where, kinetic_class(post1, late))
    return Maps(first, subtracted(phases.post2, phases.pre), percent, ratio, kinetics)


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
