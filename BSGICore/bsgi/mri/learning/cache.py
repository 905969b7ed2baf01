"""Prepared exams on disk, so that each is read and resampled once for all epochs and runs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from bsgi.core.files import file_checksum, read_json, value_checksum, whole_file, write_json
from bsgi.errors import UnsuitableError
from bsgi.mri.anatomy import find_anatomy
from bsgi.mri.learning.preparation import exam_digest, objections, prepare
from bsgi.mri.learning.recipes import Design
from bsgi.mri.loading import load_phases
from bsgi.reading.dce.exam import Exam
from bsgi.reading.dce.finding import exam_of_case
from bsgi.reading.dce.grids import steps_mm
from bsgi.tables.cases import Case

_PREPARATION = 2  # goes up when the same exam would be prepared differently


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
    anatomy = find_anatomy(phases)
    if reasons := objections(phases, anatomy):
        raise UnsuitableError(f"{exam.source}: {'; '.join(reasons)}.")
    prepared = prepare(phases, anatomy, design)
    with whole_file(path) as scratch:
        np.save(scratch, prepared.voxels)
    geometry, reference = phases.geometry, exam.reference
    leftward = None
    if reference.slices and anatomy.midline is not None:
        leftward = [geometry.origin_mm[0] - anatomy.midline_point(phases)[0], *steps_mm(geometry)[1:, 0]]
    coarsest = max(geometry.spacing_mm or (0,))
    return CachedExam(
        str(path), prepared.sides, exam.date, reference.header.simulated, coarsest, exam_digest(phases), leftward
    )
