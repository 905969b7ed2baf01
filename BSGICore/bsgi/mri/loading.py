"""Load an exam's three phases onto one grid, and check them against what contrast must do to them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.core.image import Geometry
from bsgi.errors import InputError
from bsgi.reading.dce.exam import BY_USER, Exam
from bsgi.reading.dce.grids import Upright, block_factors, block_geometry, block_mean, resampled, same_grid
from bsgi.reading.dce.phases import BY_ORDER, ROLE_NAMES
from bsgi.reading.dce.volumes import Volume

COARSE_MM = 3.0
LITTLE_ENHANCEMENT = Flag(
    "little_enhancement", "little enhances: the injection may have failed, or the pre-contrast phase is not one"
)
_LIKE_A_SUBTRACTION = "a post-contrast phase is much darker than the pre-contrast one, as a subtraction would be"
_LEAST_COVER = 0.5
_SAME_ANATOMY = 0.75  # a correlation; the phases of real exams have about 0.9
_LEAST_RISE = 0.25  # of the bright tissue's signal


@dataclass(frozen=True, eq=False)
class Phases:
    """Float32 volumes as (slice, row, column). `side` is L or R if just that breast is known to be imaged."""

    pre: np.ndarray
    post1: np.ndarray
    post2: np.ndarray
    geometry: Geometry
    side: str = ""
    flags: tuple[Flag, ...] = ()

    @property
    def volumes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.pre, self.post1, self.post2

    @cached_property
    def coarse_factors(self) -> tuple[int, ...]:
        return block_factors(self.pre.shape, self.geometry, COARSE_MM)

    @cached_property
    def coarse(self) -> "Phases":
        """The exam in voxels of about 3 mm, turned upright: enough to judge its anatomy and timing."""
        pre, post1, post2 = (block_mean(volume, self.coarse_factors) for volume in self.volumes)
        upright = Upright.of(self.geometry)
        geometry = upright.geometry(pre.shape, block_geometry(self.geometry, self.coarse_factors))
        pre, post1, post2 = (np.ascontiguousarray(upright.turn(volume)) for volume in (pre, post1, post2))
        return Phases(pre, post1, post2, geometry, self.side)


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
    return Phases(*phases.volumes, phases.geometry, phases.side, (*flags, *doubts))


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
