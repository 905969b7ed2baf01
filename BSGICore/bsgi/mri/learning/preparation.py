"""From an exam to what the network sees: one LPS grid around the midline, one scale of signal, and a cache on disk."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bsgi.core.files import file_checksum, read_json, value_checksum, whole_file, write_json
from bsgi.core.flags import Flag, has_flag
from bsgi.core.image import Geometry
from bsgi.errors import UnsuitableError
from bsgi.models.model import digest
from bsgi.mri.anatomy.breasts import UNKNOWN_SIDE
from bsgi.mri.learning.framing import Frame, find_frame
from bsgi.mri.learning.recipes import Design
from bsgi.mri.loading import LITTLE_ENHANCEMENT, Phases, load_phases
from bsgi.reading.dce.exam import Exam
from bsgi.reading.dce.finding import exam_of_case
from bsgi.reading.dce.grids import block_geometry, block_mean, point_mm, resampled, steps_mm
from bsgi.tables.cases import Case

_AIR_IN_FRONT_MM = 12
_BRIGHTEST = 8.0  # times the tissue's signal
_LEAST_SEEN = 0.9
_LEAST_COVER_MM = 60
CROPPED = Flag("breasts_cropped", "part of the breasts lies outside the network's field of view")
_PREPARATION = 3  # goes up when the same exam would be prepared differently


@dataclass(frozen=True, eq=False)
class PreparedExam:
    voxels: np.ndarray  # float16: (phase, to the head, to the back, to the patient's left)
    geometry: Geometry
    sides: tuple[str, ...]  # the breasts imaged
    flags: tuple[Flag, ...]


def exam_digest(phases: Phases) -> int:
    """Tells one exam from any other, whatever its files."""
    return digest(np.array([volume[::3, ::3, ::3] for volume in (phases.pre, phases.post1)], "<f4").tobytes())


def objections(phases: Phases, frame: Frame) -> list[str]:
    """Why no network should learn from this exam or judge it."""
    cover = float(np.min(np.multiply(phases.pre.shape, phases.geometry.spacing_mm or 1)))
    conditions = {
        f"it covers only {cover:.0f} mm, which is not a whole breast": cover < _LEAST_COVER_MM,
        "it does not show the outline of a breast": not frame.is_outlined,
        LITTLE_ENHANCEMENT: has_flag(phases.flags, LITTLE_ENHANCEMENT.code),
    }
    return [reason for reason, holds in conditions.items() if holds]


def prepare(phases: Phases, frame: Frame, design: Design) -> PreparedExam:
    """One breast alone is put where it would lie in an exam of both."""
    if frame.midline is None and not phases.side:
        raise UnsuitableError(f"The exam cannot be scored: {UNKNOWN_SIDE}.")
    breasts = point_mm(np.argwhere(frame.breasts), phases.coarse.geometry)
    geometry = _placed_grid(phases, frame, breasts, design)
    scale = np.float32(1 / max(frame.tissue_level, 1e-30))
    if design.without_chest:
        scale = scale * (1 - resampled(frame.chest.astype(np.float32), phases.coarse.geometry, design.shape, geometry))
    pre, post1, post2 = (
        (scale * _on_grid(volume, phases.geometry, design, geometry)).clip(0, _BRIGHTEST) for volume in phases.volumes
    )
    channels = (pre, post1 - pre, post2 - pre) if design.subtraction else (pre, post1, post2)
    voxels = np.stack(channels, dtype=np.float16)
    inside = (breasts - geometry.origin_mm) / (np.multiply(design.shape, design.spacing_mm)[::-1])
    seen = np.all((inside >= 0) & (inside <= 1), axis=1).mean()
    sides = (phases.side,) if frame.midline is None else ("L", "R")
    return PreparedExam(voxels, geometry, sides, (CROPPED,) if seen < _LEAST_SEEN else ())


def _on_grid(volume: np.ndarray, source: Geometry, design: Design, target: Geometry) -> np.ndarray:
    """Averaging first keeps a coarse grid from sampling the noise of single voxels."""
    factors = np.clip(min(design.spacing_mm) // np.array(source.spacing_mm), 1, volume.shape).astype(int).tolist()
    return resampled(block_mean(volume, factors), block_geometry(source, factors), design.shape, target)


def _placed_grid(phases: Phases, frame: Frame, breasts: np.ndarray, design: Design) -> Geometry:
    width, _, height = (np.multiply(np.subtract(design.shape, 1), design.spacing_mm))[::-1]
    centre = breasts.mean(axis=0)
    if frame.midline is None:
        midline = centre[0] + (-width / 4 if phases.side == "L" else width / 4)
    else:
        midline = frame.midline_point(phases)[0]
    front = np.quantile(breasts[:, 1], 0.001) - _AIR_IN_FRONT_MM
    return Geometry(tuple(design.spacing_mm), (float(midline - width / 2), float(front), float(centre[2] - height / 2)))


@dataclass(frozen=True)
class CachedExam:
    """Where a prepared exam is, and what labelling and the model's card need to know of it."""

    path: str
    sides: Sequence[str]
    date: str
    simulated: bool
    coarsest_mm: float
    digest: int
    # Of DICOM pixel (0, 0), the distance left of the midline; then its change for each row and each column.
    leftward_mm: Sequence[float] | None


def cached_exam(case: Case, design: Design, folder: Path) -> CachedExam:
    exam = exam_of_case(case)
    key = _key(exam, design)
    voxels, facts = folder / f"{key}.npy", folder / f"{key}.json"
    if not (voxels.is_file() and facts.is_file()):
        write_json(facts, asdict(_prepared(exam, design, voxels)) | {"path": None})
    return CachedExam(**read_json(facts) | {"path": str(voxels)})


def _key(exam: Exam, design: Design) -> str:
    contents = [
        (volume.index, [file_checksum(path) for path in dict.fromkeys(volume.files)]) for volume in exam.choice.found
    ]
    wanted = (design.shape, design.spacing_mm, design.subtraction, design.without_chest)
    return value_checksum([_PREPARATION, contents, exam.side, wanted])[:32]


def _prepared(exam: Exam, design: Design, path: Path) -> CachedExam:
    phases = load_phases(exam)
    frame = find_frame(phases)
    if reasons := objections(phases, frame):
        raise UnsuitableError(f"{exam.source}: {'; '.join(reasons)}.")
    prepared = prepare(phases, frame, design)
    with whole_file(path) as scratch:
        np.save(scratch, prepared.voxels)
    geometry, reference = phases.geometry, exam.reference
    leftward = None
    if reference.slices and frame.midline is not None:
        leftward = [geometry.origin_mm[0] - frame.midline_point(phases)[0], *steps_mm(geometry)[1:, 0]]
    coarsest = max(geometry.spacing_mm or (0,))
    return CachedExam(
        str(path), prepared.sides, exam.date, reference.header.simulated, coarsest, exam_digest(phases), leftward
    )
