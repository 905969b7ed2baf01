"""Load an exam's three phases onto one grid, and check them against what contrast must do to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bsgi.core.boxes import Box
from bsgi.core.flags import Flag, has_flag
from bsgi.core.image import Geometry
from bsgi.errors import InputError
from bsgi.reading.dce.exam import BY_USER, Exam
from bsgi.reading.dce.grids import Upright, block_factors, block_geometry, block_mean, moved, resampled, same_grid
from bsgi.reading.dce.phases import BY_ORDER, ROLE_NAMES
from bsgi.reading.dce.volumes import Volume

COARSE_MM = 3.0
LITTLE_ENHANCEMENT = Flag(
    "little_enhancement", "little enhances: the injection may have failed, or the pre-contrast phase is not one"
)
_LIKE_A_SUBTRACTION = "a post-contrast phase is much darker than the pre-contrast one, as a subtraction would be"
_LATE_AFTER_FIRST_S = 360  # which is about 7.5 minutes after the injection
_MOST_LATER_VOXELS = 500_000_000
_LEAST_COVER = 0.5
_SAME_ANATOMY = 0.75  # a correlation; the phases of real exams have about 0.9
_LEAST_RISE = 0.25  # of the bright tissue's signal


@dataclass(frozen=True, eq=False)
class Phases:
    """Volumes as (slice, row, column). `side` is L or R if just that breast is known to be imaged."""

    pre: np.ndarray
    post1: np.ndarray
    post2: np.ndarray
    geometry: Geometry
    side: str = ""
    flags: tuple[Flag, ...] = ()
    later: tuple[np.ndarray, ...] = ()  # the phases after `post2`; whole numbers may be stored as such
    seconds: tuple[float, ...] = ()  # of each post-contrast phase after `pre`; empty if not known

    @property
    def posts(self) -> tuple[np.ndarray, ...]:
        return self.post1, self.post2, *self.later

    @property
    def late_number(self) -> int:
        """Which post-contrast phase, from 1, is the late one: the nearest in time to I-SPY's, or else the last."""
        if not self.seconds:
            return len(self.posts)
        return 2 + int(np.argmin(np.abs(np.subtract(self.seconds[1:], self.seconds[0] + _LATE_AFTER_FIRST_S))))

    @property
    def late(self) -> np.ndarray:
        return self.posts[self.late_number - 1]

    def cropped(self, box: Box) -> "Phases":
        pre, post1, post2, *later = (volume[box] for volume in (self.pre, *self.posts))
        geometry = moved(self.geometry, [part.start for part in box])
        return replace(self, pre=pre, post1=post1, post2=post2, later=tuple(later), geometry=geometry)

    @property
    def volumes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.pre, self.post1, self.post2

    @property
    def spacing(self) -> np.ndarray:
        """Of the voxels in millimetres, in array order."""
        return np.array(self.geometry.spacing_mm or (1.0, 1.0, 1.0))

    @cached_property
    def coarse_factors(self) -> tuple[int, ...]:
        return block_factors(self.pre.shape, self.geometry, COARSE_MM)

    @cached_property
    def coarse(self) -> "Phases":
        """The exam in voxels of about 3 mm, turned upright: enough to judge its anatomy and timing."""
        shape = np.floor_divide(self.pre.shape, self.coarse_factors).tolist()
        geometry = Upright.of(self.geometry).geometry(shape, block_geometry(self.geometry, self.coarse_factors))
        pre, post1, post2 = map(self.coarsened, self.volumes)
        return Phases(pre, post1, post2, geometry, self.side)

    def coarsened(self, volume: np.ndarray) -> np.ndarray:
        """A volume of the exam's grid on that of `coarse`."""
        return np.ascontiguousarray(Upright.of(self.geometry).turn(block_mean(volume, self.coarse_factors)), np.float32)

    def coarse_index(self, index: np.ndarray | Sequence[np.ndarray]) -> tuple[Any, ...]:
        """Where a voxel of the exam lies on the coarse grid. `index` may hold many, an axis a row."""
        upright, shape, places = Upright.of(self.geometry), self.coarse.pre.shape, []
        for axis, source in enumerate(upright.order):
            place = np.minimum(index[source] // self.coarse_factors[source], shape[axis] - 1).astype(int)
            places.append(shape[axis] - 1 - place if axis in upright.reversed_axes else place)
        return tuple(places)

    def refined(self, coarse: np.ndarray, factors: Sequence[int] = (1, 1, 1)) -> np.ndarray:
        """A volume of the coarse grid on the exam's, or on its blocks of `factors`. Numbers are interpolated."""
        coarse = Upright.of(self.geometry).turn_back(coarse)
        for axis in (2, 1, 0):
            count, last = self.pre.shape[axis] // factors[axis], coarse.shape[axis] - 1
            places = ((np.arange(count) + 0.5) * factors[axis] / self.coarse_factors[axis] - 0.5).clip(0, last)
            if coarse.dtype == bool:
                coarse = coarse.take((places + 0.5).astype(int), axis)
            else:
                below = places.astype(int)
                share = (places - below).astype(np.float32).reshape([-1] + [1] * (2 - axis))
                steps = np.diff(coarse, axis=axis, append=coarse.take([last], axis)).take(below, axis)
                steps *= share
                coarse = np.add(steps, coarse.take(below, axis), out=steps)
        return coarse


def load_phases(exam: Exam) -> Phases:
    """Read an exam's voxels, as (slice, row, column) on the grid of its first post-contrast phase.

    Example:
        >>> phases = load_phases(find_exam("exam"))
        >>> rise = phases.post1 - phases.pre
    """
    if exam.problem:
        raise InputError(exam.problem)
    arrays = [volume.read() for volume in exam.choice.found]
    flags, target = list(exam.flags), exam.reference
    for index, volume in enumerate(exam.choice.found):
        if volume.shape != target.shape or not same_grid(volume.geometry, target.geometry, target.shape):
            arrays[index] = _onto(target, volume, arrays[index], exam.source)
            note = f"the {ROLE_NAMES[index]} phase was resampled onto the grid of the first post-contrast one"
            flags.append(Flag("phase_resampled", note))
    phases = Phases(arrays[0], arrays[1], arrays[2], target.geometry, exam.side)
    found = exam.choice.found
    lacks_scale = any(volume.header.lacks_scale for volume in found) and len({volume.series for volume in found}) > 1
    fault, doubts = _judge_timing(phases.coarse, lacks_scale)
    if has_flag(doubts, "little_enhancement") and exam.choice.basis == BY_ORDER:
        fault = "little enhances after the first volume, so the pre-contrast (pre) phase seems to be missing"
    if fault and exam.choice.basis != BY_USER:
        chosen = ", ".join(volume.label for volume in exam.choice.found)
        raise InputError(f"{exam.source}: {fault}. The phases were taken to be {chosen}; --phases chooses others.")
    if fault and _difference_in_scale(phases.coarse, lacks_scale):
        # The user's word settles which phase is which, but no word makes their signals comparable.
        raise InputError(f"{exam.source}: {fault}. Give the phases as acquired, in order and all on one scale.")
    if fault:
        flags.append(Flag("phases_in_doubt", fault))
    return _with_later_phases(replace(phases, flags=(*flags, *doubts)), exam)


def compact(volume: np.ndarray) -> np.ndarray:
    """As 16-bit integers where that loses nothing, which halves the time to save or send it."""
    if volume.dtype.kind != "f" or max(volume.max(), -volume.min()) > np.iinfo(np.int16).max:
        return volume
    whole = volume.astype(np.int16)
    return whole if np.array_equal(whole, volume) else volume


def _with_later_phases(phases: Phases, exam: Exam) -> Phases:
    """Up to the first that cannot be used, so that each keeps its number."""
    later: list[np.ndarray] = []
    flags = phases.flags
    for volume in exam.later:
        try:
            if (len(later) + 1) * phases.pre.size > _MOST_LATER_VOXELS:
                raise InputError(f"the later phases may have {_MOST_LATER_VOXELS:,} voxels in all")
            later.append(compact(_later_phase(volume, phases)))
        except InputError as error:
            reason = str(error).rstrip(".")
            flags += (Flag("later_phases_left_out", f"the phases from {volume.label} on were left out: {reason}"),)
            break
    return replace(phases, later=tuple(later), seconds=exam.seconds[: 2 + len(later)], flags=flags)


def _later_phase(volume: Volume, phases: Phases) -> np.ndarray:
    if volume.problem:
        raise InputError(volume.problem)
    if volume.shape != phases.pre.shape or not same_grid(volume.geometry, phases.geometry, volume.shape):
        raise InputError("it is on another grid")
    voxels, coarse = volume.read(), phases.coarse
    small = phases.coarsened(voxels)
    tissue = coarse.pre > 0.3 * _bright_tissue(coarse.pre)
    if tissue.any() and not 0.85 < np.median(small[tissue] / np.maximum(coarse.post2[tissue], 1e-30)) < 1.35:
        raise InputError("it was saved on another scale, or is a subtraction")
    return voxels


def _onto(target: Volume, volume: Volume, voxels: np.ndarray, source: str) -> np.ndarray:
    inside = resampled(np.ones(volume.shape, np.uint8), volume.geometry, target.shape, target.geometry) > 0
    if inside.mean() < _LEAST_COVER:
        raise InputError(
            f"{source}: {volume.label} covers {inside.mean():.0%} of {target.label}. They are not of one run: "
            f"they start at {np.round(volume.geometry.origin_mm, 1)} and {np.round(target.geometry.origin_mm, 1)} mm."
        )
    # Zeros in the pre-contrast phase would look like enhancement, so what it lacks is taken not to change.
    return np.where(inside, resampled(voxels, volume.geometry, target.shape, target.geometry), target.read())


def _judge_timing(coarse: Phases, lacks_scale: bool) -> tuple[str, list[Flag]]:
    """A fault that would make the maps wrong, if any, and lesser doubts."""
    pre, post1, post2 = coarse.volumes
    for name, volume in zip(ROLE_NAMES, coarse.volumes, strict=True):
        if volume.max() == volume.min():
            return f"the {name} phase is blank", []
    if np.array_equal(pre, post1) or np.array_equal(pre, post2):
        return "a post-contrast phase is a copy of the pre-contrast one", []
    level = _bright_tissue(pre)
    first, second = _net_rise(post1 - pre) / level, _net_rise(post2 - post1) / level
    if min(first, first + second) < -_LEAST_RISE:
        return "tissue darkens after the pre-contrast phase, so the order is wrong or a phase is a subtraction", []
    gains = np.quantile(_tissue_ratios(coarse), 0.25, axis=1)
    if min(gains) < 0.5:
        return _LIKE_A_SUBTRACTION, []
    if second > _LEAST_RISE and first < 0.15 * second:
        return "contrast arrives only in the last phase, so the first post-contrast phase is not one", []
    if any(np.corrcoef(np.sqrt(np.abs([pre.ravel(), post.ravel()])))[0, 1] < _SAME_ANATOMY for post in (post1, post2)):
        return "the phases do not show the same anatomy", []
    if difference := _difference_in_scale(coarse, lacks_scale):
        return difference, []
    doubts = [LITTLE_ENHANCEMENT] if first < _LEAST_RISE else []
    if lacks_scale:
        doubts.append(Flag("gain_differs", "Philips' Scale Slope has been removed, so the phases' scales may differ"))
    elif min(gains) < 0.75 or max(gains) > 1.3:
        doubt = "most tissue changes its signal: the scanner's gain may differ between the phases"
        doubts.append(Flag("gain_differs", doubt))
    return "", doubts


def _bright_tissue(pre: np.ndarray) -> float:
    return max(float(np.quantile(pre, 0.98)), 0.02 * float(np.abs(pre).max()))


def _tissue_ratios(coarse: Phases) -> list[np.ndarray]:
    """Each post-contrast phase over the pre-contrast one."""
    tissue = coarse.pre > 0.3 * _bright_tissue(coarse.pre)
    return [post[tissue] / coarse.pre[tissue] if tissue.any() else np.ones(1) for post in (coarse.post1, coarse.post2)]


def _difference_in_scale(coarse: Phases, lacks_scale: bool) -> str:
    """Contrast darkens no tissue, and leaves some, such as fat, nearly as it was. It does not reach the air."""
    least, typical = np.quantile(_tissue_ratios(coarse), (0.1, 0.5), axis=1)
    if min(typical) < 0.5:
        return _LIKE_A_SUBTRACTION
    if lacks_scale and (min(typical) < 0.95 or max(least) > 1.1 or _air_changes(coarse)):
        return "the phases differ in brightness, and Philips' Scale Slope (2005,100E) has been removed from them"
    if min(typical) < 0.85 or max(least) > 1.3:
        return "all tissue changes its signal, so the phases were saved on different scales"
    return ""


def _air_changes(coarse: Phases) -> bool:
    """Whether the noise around the patient is stronger in one phase than in another."""
    air = (np.mean(coarse.volumes, axis=0) < 0.1 * _bright_tissue(coarse.pre)) & (coarse.pre > 0)
    noise = [float(np.median(volume[air])) for volume in coarse.volumes] if air.mean() > 0.05 else [0.0]
    return max(noise) > 1.08 * min(noise)


def _net_rise(change: np.ndarray) -> float:
    """The strongest brightening less the strongest darkening, which cancels noise and movement."""
    rank = min(10, change.size // 4)
    ordered = np.partition(change, (rank, -rank - 1), axis=None)
    return float(max(ordered[-rank - 1], 0) + min(ordered[rank], 0))
