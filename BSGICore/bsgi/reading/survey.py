"""Finding the views and DCE exams among files, folders and cases tables, from headers alone."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bsgi.core.progress import Progress, Update, silent
from bsgi.core.wording import only, patient_id, sides_in, views_in
from bsgi.errors import InputError
from bsgi.reading.dce.slices import Slice
from bsgi.reading.entry import Entry
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.loading import frame_of
from bsgi.reading.pairing import Found, view_of_each
from bsgi.reading.walk import files_under
from bsgi.tables import is_table
from bsgi.tables.cases import Case, read_cases
from bsgi.tables.cells import is_missing, readings

if TYPE_CHECKING:
    from bsgi.reading.dce.exam import Exam

_CASES_FILE = "cases.csv"
_VISIT_COLUMNS = ("visit", "study_date", "exam_date", "date")
_TIME_OF_DAY = re.compile(r"[ T]\d\d?:\d\d.*")
_BATCH, _SECONDS_A_BATCH = 50, 0.05


def find_inputs(
    inputs: Iterable[str | Path], exclude: Collection[Path] = (), progress: Progress = silent, jobs: int | None = 1
) -> list[Entry]:
    """An entry for each view, in the order given, then one for each DCE exam.

    A file that cannot be used is an entry with a `problem`. Only a broken cases table or an empty folder raises.
    Folders in `exclude` are not searched. `jobs` processes read the headers; None is as many as they merit.
    """
    return _surveyed(list(_files_and_rows([Path(path) for path in inputs], exclude)), progress, jobs).entries()


def entries_of_rows(cases: Sequence[Case], progress: Progress = silent, jobs: int | None = 1) -> list[Entry]:
    """Exactly one entry for each row, in order. The rows of a view's two files share one, whose `case` is head 1's.

    These are for a detector, so cells that only measurements or DCE exams need are not read.
    """
    needed = ("study", "frame", *_VISIT_COLUMNS)
    rows = [replace(case, columns={name: case.text(name) for name in needed}) for case in cases]
    return view_of_each(_surveyed(rows, progress, jobs).files)


def _surveyed(items: Sequence[Path | Case], progress: Progress, jobs: int | None) -> "_Survey":
    from bsgi.cohorts import Workers, run_tasks
    from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH

    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    workers = Workers(Workers(jobs).processes(len(batches), _SECONDS_A_BATCH, SECONDS_TO_START_WITHOUT_TORCH))

    def count(update: Update) -> None:
        progress(Update(update.stage, min(update.done * _BATCH, len(items)), len(items)))

    survey = _Survey()
    for outcome in run_tasks(_Survey, batches, workers, stage="Finding images", progress=count):
        survey.join(outcome.result())
    survey.files = _with_visits(survey.files)
    return survey


def _files_and_rows(inputs: list[Path], exclude: Collection[Path]) -> Iterator[Path | Case]:
    """A file that is named twice is one input, and a table's row speaks for it."""
    tables = {path: _rows(path) for path in inputs if is_table(path) and path.is_file()}
    seen = {_name(path) for rows in tables.values() for row in rows for path in (row.image, row.mask) if path}
    for path in dict.fromkeys(inputs):
        if path in tables:
            yield from tables[path]
            continue
        for file in _images_under(path, exclude) if path.is_dir() else [path]:
            if (name := _name(file)) not in seen:
                seen.add(name)
                yield file


def _name(path: Path) -> str:
    return os.path.normcase(os.path.normpath(path.absolute()))


def _rows(table: Path) -> list[Case]:
    from bsgi.reading.dce.finding import is_exam_case

    rows = read_cases(table, target=None)
    if not any(row.image or is_exam_case(row) for row in rows):
        raise InputError(f"{table} names no images: it needs an `image` column.")
    return rows


def _images_under(folder: Path, exclude: Collection[Path]) -> list[Path]:
    """The masks that the folder's own cases table lists are not views."""
    files = files_under(folder, exclude)
    if not files:
        raise InputError(f"{folder} holds no image files.")
    try:
        masks = {row.mask for row in read_cases(folder / _CASES_FILE, target=None)}
    except (InputError, OSError):
        return files
    return [file for file in files if file not in masks]


class _Survey:
    """A row is always one of `files`. MR slices and volumes that no row names may join into exams."""

    def __init__(self, items: Iterable[Path | Case] = ()) -> None:
        self.files: list[Found] = []
        self._slices: list[Slice] = []
        self._volumes: list[Path] = []
        for item in items:
            if found := self._look_at(item):
                self.files.append(found)

    def join(self, other: "_Survey") -> None:
        self.files += other.files
        self._slices += other._slices
        self._volumes += other._volumes

    def entries(self) -> list[Entry]:
        exams = [file.entry for file in self.files if file.entry.exam]
        if self._slices or self._volumes:
            from bsgi.reading.dce.finding import find_exams

            exams += map(_exam_entry, find_exams(self._slices, self._volumes))
        claimed = {path for exam in exams for path in exam.paths}
        studies = {exam.study for exam in exams} - {""}

        def is_in_exam(entry: Entry) -> bool:
            """An exam's reports, segmentations and screenshots are part of it."""
            if entry.case:
                return entry.exam is not None
            return claimed.issuperset(entry.paths) or (entry.study in studies and entry.modality != "NM")

        files = [file for file in self.files if not is_in_exam(file.entry)]
        images = [file for file in files if file.entry.case or file.entry.modality != "SEG"]
        files = images if images or exams else files
        views = zip(files, view_of_each(files), strict=True)
        return [view for file, view in views if view.paths[:1] == file.entry.paths[:1]] + exams

    def _look_at(self, item: Path | Case) -> Found | None:
        case, path = (item, item.image) if isinstance(item, Case) else (None, item)
        entry = Entry(str(path or (case and case.where)), (path.absolute(),) if path else (), case=case)
        try:
            if case:
                from bsgi.reading.dce.finding import exam_of_case, is_exam_case

                entry = _corrected(entry, case)
                if is_exam_case(case):
                    return Found(_exam_entry(exam_of_case(case), case))
            if path is None:
                raise InputError(f"{entry.source} names no image.")
            if (file_format := format_of(path)) == DICOM:
                return self._look_at_dicom(path, entry)
        except InputError as error:
            return Found(replace(entry, problem=str(error)))
        if file_format in VOLUME_FORMATS and not case:
            self._volumes.append(path)
        return Found(entry)

    def _look_at_dicom(self, path: Path, entry: Entry) -> Found | None:
        from bsgi.reading.dce.dicom_slices import SLICE_TAGS, slices_of
        from bsgi.reading.dicom_file import opened_dicom
        from bsgi.reading.dicom_values import text
        from bsgi.reading.gamma import require_planar
        from bsgi.reading.header import read_header

        with opened_dicom(path, pixels=False, if_mr=() if entry.case else SLICE_TAGS) as file:
            modality = text(file, "Modality")
            if modality == "MR" and not entry.case:
                self._slices += slices_of(file)
                return None
            patient, study = patient_id(text(file, "PatientID")), text(file, "StudyInstanceUID")
            entry = replace(entry, modality=modality, patient=entry.patient or patient, study=entry.study or study)
            try:
                header = read_header(path, file)
                entry = replace(
                    entry, modality=header.modality, side=entry.side or header.side, view=entry.view or header.view
                )
                if header.modality == "NM":
                    require_planar(path, file, header)
            except InputError as error:
                return Found(replace(entry, problem=str(error)))
            return Found(entry, header if header.modality == "NM" else None)


def _with_visits(files: list[Found]) -> list[Found]:
    """Where neither row nor file names a study, several visits or days keep a patient's studies apart."""
    visits = {file: _visit(file.entry) for file in files}
    counts = Counter(patient for patient, visit in {(file.entry.patient, visits[file]) for file in files} if visit)
    return [
        replace(file, entry=replace(file.entry, study=visit)) if visit and counts[file.entry.patient] > 1 else file
        for file, visit in visits.items()
    ]


def _visit(entry: Entry) -> str:
    if not entry.case or entry.study or not entry.patient:
        return ""
    visit = next((text for column in _VISIT_COLUMNS if not is_missing(text := entry.case.text(column))), "")
    return _TIME_OF_DAY.sub("", visit)


def _corrected(entry: Entry, case: Case) -> Entry:
    # A view is often written as the camera shows it: LCC, or mediolateral oblique.
    side = case.side or only(sides_in(case.view))
    given = {"patient": case.patient, "side": side, "view": only(views_in(case.view)) or case.view}
    amounts = {column: _amount(case, column) for column in ("thickness_mm", "dose_mbq")}
    corrections = {**given, **amounts, "pixel_mm": case.pixel_mm, "frame": frame_of(case)}
    return replace(
        entry,
        patient=case.patient,
        study=case.text("study"),
        side=given["side"],
        view=given["view"],
        corrections={name: value for name, value in corrections.items() if value not in ("", None)},
    )


def _amount(case: Case, column: str) -> float | None:
    if is_missing(text := case.text(column)):
        return None
    amounts = set(readings(text).values())
    if len(amounts) != 1 or not min(amounts) > 0:
        raise InputError(f"{case.where}: {column} is {text!r}, which is not one positive number.")
    return amounts.pop()


def _exam_entry(exam: "Exam", case: Case | None = None) -> Entry:
    paths = tuple(file.absolute() for file in exam.files)
    return Entry(
        exam.source, paths, "MR", exam.patient, exam.study, exam.side, problem=exam.problem, case=case, exam=exam
    )
