"""Find exams among files, in a folder, or from a row of a cases table. Only headers are read."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bsgi.errors import InputError
from bsgi.reading import Image, files_under
from bsgi.reading.dce.exam import BY_USER, Exam
from bsgi.reading.dce.names import read_name
from bsgi.reading.dce.phases import ROLES, Choice, choose_phases
from bsgi.reading.dce.stacking import stack_slices
from bsgi.reading.dce.volume_files import file_volumes, group_files, is_volume_file
from bsgi.reading.dce.volumes import SeriesHeader, Slice, Volume
from bsgi.reading.formats import DICOM, format_of, refuse_archives
from bsgi.reading.loading import amount_of
from bsgi.reading.walk import may_be_image

if TYPE_CHECKING:
    from bsgi.tables.cases import Case


def find_exams(slices: Iterable[Slice], volumes: Iterable[Path] = ()) -> list[Exam]:
    """An exam for each DICOM study, and for each set of NIfTI or NRRD files that is named as one.

    Its `source` is spelt as the files were given. Its paths are absolute, so that any process can read it.
    """
    given: dict[Path, Path] = {}
    studies: dict[tuple[str, str], list[Slice]] = defaultdict(list)
    for piece in slices:
        path = piece.path.absolute()
        given[path] = piece.path
        studies[piece.header.patient, piece.header.study].append(piece._replace(path=path))
    folders: dict[Path, list[Path]] = defaultdict(list)
    for path in volumes:
        given[path.absolute()] = path
        folders[path.absolute().parent].append(path)
    exams = [_dicom_exam(study) for study in studies.values()]
    exams += [_file_exam(*group) for paths in folders.values() for group in group_files(paths)]
    sources = [_common_folder([given[file] for file in exam.files]) for exam in exams]
    uses = Counter(sources)
    return [
        replace(exam, source=source if uses[source] == 1 else str(given[_first_file(exam)]))
        for exam, source in zip(exams, sources, strict=True)
    ]


def exams_in(paths: Iterable[Path]) -> list[Exam]:
    """The exams among files, and folders searched in depth."""
    files = [file for path in paths for file in _files_of(path)]
    slices = [piece for file in files if not is_volume_file(file) for piece in _mr_slices(file)]
    return find_exams(slices, filter(is_volume_file, files))


def only_exam(*paths: str | Path) -> Exam:
    """The exam in a folder or in the files given, which must hold just one."""
    exams = exams_in(Path(path) for path in paths)
    where = ", ".join(map(str, paths[:3]))
    if not exams:
        refuse_archives(file for path in paths for file in _files_of(Path(path)))
        raise InputError(f"{where} holds no MR DICOM files, nor NIfTI or NRRD volumes named pre, post1 and post2.")
    if len(exams) > 1:
        raise InputError(f"{where} holds {len(exams)} exams, starting with {exams[0].source}. Give one of them.")
    return exams[0]


def exam_of_phases(paths: Sequence[Path]) -> Exam:
    """An exam from its pre, post1 and post2, whatever they are called. Each is a volume file or a DICOM folder."""
    phases = []
    for role, path in zip(ROLES, paths, strict=True):
        found = file_volumes(path) if is_volume_file(path) else [v for exam in exams_in([path]) for v in exam.volumes]
        if not found:
            refuse_archives(_files_of(path))
        if len(found) != 1:
            raise InputError(f"{path}, given as {role}, holds {len(found)} 3D volumes, and a phase is one.")
        phases += found
    header, files = phases[0].header, tuple(file for volume in phases for file in volume.files)
    choice = Choice(tuple(phases), BY_USER)
    return Exam(str(paths[0]), tuple(phases), choice, files, header.patient, header.study, header.date)


def exam_of_images(images: Sequence[Image], side: str = "") -> Exam:
    """An exam from its pre, post1 and post2 in memory."""
    for image in images:
        if image.pixels.ndim != 3 or not image.geometry.spacing_mm:
            raise InputError(f"{image.source or 'A phase'} is not a 3D volume with a known voxel size.")
    phases = tuple(
        Volume(image.source or role, SeriesHeader(), image.pixels.shape, image.geometry, voxels=image.pixels)
        for role, image in zip(ROLES, images, strict=True)
    )
    return Exam(phases[1].series, phases, Choice(phases, BY_USER), given_side=side)


def is_exam_case(case: "Case") -> bool:
    """Whether a row names its phases, or has as its image a folder or one phase's volume."""
    image = case.image
    if image and is_volume_file(image) and read_name(image.name).timing and image.is_file():
        with suppress(InputError):
            return bool(file_volumes(image))
    return any(case.path(role) for role in ROLES) or bool(image and image.is_dir())


def exam_of_case(case: "Case") -> Exam:
    """The exam that a row names by `image`, or by `pre`, `post1` and `post2`."""
    paths = {role: path for role in ROLES if (path := case.path(role))}
    if len(paths) == len(ROLES):
        exam = exam_of_phases(list(paths.values()))
    elif paths or not case.image:
        missing = " and ".join(role for role in ROLES if role not in paths)
        raise InputError(f"{case.where} names no exam: it needs an image, or all three phases, and lacks {missing}.")
    else:
        exam = _exam_around(case.image).with_phases(case.text("phases"))
    exam = exam.with_voxel_size(case.pixel_mm, amount_of(case, "slice_mm"))
    return replace(exam, patient=case.patient or exam.patient, given_side=case.side)


def _exam_around(path: Path) -> Exam:
    """One phase's file stands for its exam."""
    if path.is_file() and is_volume_file(path):
        beside = find_exams(
            [], (file for file in path.parent.iterdir() if is_volume_file(file) and may_be_image(file.name))
        )
        if exam := next(
            (exam for exam in beside if any(volume.path == path.absolute() for volume in exam.volumes)), None
        ):
            return exam
    return only_exam(path)


def _files_of(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return files_under(path) if path.is_dir() else [path]


def _mr_slices(path: Path) -> list[Slice]:
    from bsgi.reading.dce.dicom_slices import slices_of
    from bsgi.reading.dicom import opened_dicom, text

    try:
        if format_of(path) != DICOM:
            return []
        with opened_dicom(path, pixels=False) as header:
            return slices_of(path, header) if text(header, "Modality") == "MR" else []
    except InputError:  # if it was a slice of a phase, the gap is reported
        return []


def _dicom_exam(slices: list[Slice]) -> Exam:
    volumes = stack_slices(slices)
    files = tuple(sorted({piece.path for piece in slices}))
    header = slices[0].header
    return Exam("", tuple(volumes), choose_phases(volumes), files, header.patient, header.study, header.date)


def _file_exam(volumes: list[Volume], files: list[Path]) -> Exam:
    named = any(v.name.timing or v.name.position is not None or v.time_point or v.count > 1 for v in volumes)
    choice = choose_phases(volumes) if named else Choice(doubt="the file names do not tell which phase each one is")
    return Exam("", tuple(volumes), choice, tuple(files))


def _common_folder(files: Sequence[Path]) -> str:
    try:
        return os.path.commonpath(files) or "."
    except ValueError:  # on two drives, or some relative and some not
        return str(files[0].parent)


def _first_file(exam: Exam) -> Path:
    return (exam.choice.found or exam.volumes)[0].files[0]
