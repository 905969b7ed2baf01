"""From an exam to what the network sees: one LPS grid with the midline in the middle, and one scale of signal."""

from dataclasses import dataclass

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.core.image import Geometry
from bsgi.errors import UnsuitableError
from bsgi.models.model import digest
from bsgi.mri.anatomy import NO_OUTLINE, UNKNOWN_SIDE, Anatomy
from bsgi.mri.learning.recipes import Design
from bsgi.mri.loading import LITTLE_ENHANCEMENT, Phases
from bsgi.reading.dce.grids import block_geometry, block_mean, point_mm, resampled

_AIR_IN_FRONT_MM = 12
_BRIGHTEST = 8.0  # times the tissue's signal
_LEAST_SEEN = 0.9
_LEAST_COVER_MM = 60
CROPPED = Flag("breasts_cropped", "part of the breasts lies outside the network's field of view")


@dataclass(frozen=True, eq=False)
class PreparedExam:
    voxels: np.ndarray  # float16: (phase, to the head, to the back, to the patient's left)
    geometry: Geometry
    sides: tuple[str, ...]  # the breasts imaged
    flags: tuple[Flag, ...]


def exam_digest(phases: Phases) -> int:
    """Tells one exam from any other, whatever its files."""
    return digest(np.array([volume[::3, ::3, ::3] for volume in (phases.pre, phases.post1)], "<f4").tobytes())


def objections(phases: Phases, anatomy: Anatomy) -> list[str]:
    """Why no network should learn from this exam or judge it."""
    cover = float(np.min(np.multiply(phases.pre.shape, phases.geometry.spacing_mm or 1)))
    conditions = {
        f"it covers only {cover:.0f} mm, which is not a whole breast": cover < _LEAST_COVER_MM,
        "it does not show the outline of a breast": has_flag(anatomy.flags, NO_OUTLINE.code),
        LITTLE_ENHANCEMENT: has_flag(phases.flags, LITTLE_ENHANCEMENT.code),
    }
    return [reason for reason, holds in conditions.items() if holds]


def prepare(phases: Phases, anatomy: Anatomy, design: Design) -> PreparedExam:
    """One breast alone is put where it would lie in an exam of both."""
    if anatomy.midline is None and not phases.side:
        raise UnsuitableError(f"The exam cannot be scored: {UNKNOWN_SIDE}.")
    breasts = point_mm(np.argwhere(anatomy.breasts), phases.coarse.geometry)
    geometry = _placed_grid(phases, anatomy, breasts, design)
    scale = np.float32(1 / max(anatomy.tissue_level, 1e-30))
    if design.without_chest:
        scale = scale * (
            1 - resampled(anatomy.chest.astype(np.float32), phases.coarse.geometry, design.shape, geometry)
        )
    pre, post1, post2 = (
        (scale * _on_grid(volume, phases.geometry, design, geometry)).clip(0, _BRIGHTEST) for volume in phases.volumes
    )
    channels = (pre, post1 - pre, post2 - pre) if design.subtraction else (pre, post1, post2)
    voxels = np.stack(channels, dtype=np.float16)
    inside = (breasts - geometry.origin_mm) / (np.multiply(design.shape, design.spacing_mm)[::-1])
    seen = np.all((inside >= 0) & (inside <= 1), axis=1).mean()
    sides = (phases.side,) if anatomy.midline is None else ("L", "R")
    return PreparedExam(voxels, geometry, sides, (CROPPED,) if seen < _LEAST_SEEN else ())


def _on_grid(volume: np.ndarray, source: Geometry, design: Design, target: Geometry) -> np.ndarray:
    """Averaging first keeps a coarse grid from sampling the noise of single voxels."""
    factors = np.clip(min(design.spacing_mm) // np.array(source.spacing_mm), 1, volume.shape).astype(int).tolist()
    return resampled(block_mean(volume, factors), block_geometry(source, factors), design.shape, target)


def _placed_grid(phases: Phases, anatomy: Anatomy, breasts: np.ndarray, design: Design) -> Geometry:
    width, _, height = (np.multiply(np.subtract(design.shape, 1), design.spacing_mm))[::-1]
    centre = breasts.mean(axis=0)
    if anatomy.midline is None:
        midline = centre[0] + (-width / 4 if phases.side == "L" else width / 4)
    else:
        midline = anatomy.midline_point(phases)[0]
    front = np.quantile(breasts[:, 1], 0.001) - _AIR_IN_FRONT_MM
    return Geometry(tuple(design.spacing_mm), (float(midline - width / 2), float(front), float(centre[2] - height / 2)))
