"""Finding the views and DCE exams among files, folders and cases tables, from headers alone."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from bsgi.errors import InputError
from bsgi.mri.exam import Exam
from bsgi.mri.finding import exam_of_case, find_exams, is_exam_case
from bsgi.mri.slices import Slice, slices_of
from bsgi.progress import Progress, Update, silent
from bsgi.reading.entry import Entry
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.loading import frame_of
from bsgi.reading.pairing import Found, join_heads
from bsgi.reading.walk import files_under
from bsgi.reading.wording import patient_id, sides_in, views_in
from bsgi.tables import is_table
from bsgi.tables.cases import Case, read_cases
from bsgi.tables.cells import is_missing, readings

_CASES_FILE = "cases.csv"
_BATCH, _SECONDS_A_BATCH = 50, 0.15


def find_inputs(
    inputs: Iterable[str | Path], exclude: Collection[Path] = (), progress: Progress = silent, jobs: int | None = 1
) -> list[Entry]:
    """An entry for each view, in the order given, then one for each DCE exam.

    A file that cannot be used is an entry with a `problem`. Only a broken cases table or an empty folder raises.
    Folders in `exclude` are not searched. `jobs` processes read the headers; None is as many as they merit.
    """
    from bsgi.cohorts import Workers, run_tasks

    items = list(_files_and_rows([Path(path) for path in inputs], exclude))
    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    workers = Workers(Workers(jobs).processes(len(batches), _SECONDS_A_BATCH))

    def count(update: Update) -> None:
        progress(Update(update.stage, min(update.done * _BATCH, len(items)), len(items)))

    survey = _Survey()
    for outcome in run_tasks(_Survey, batches, workers, stage="Finding images", progress=count):
        survey.join(outcome.result())
    return survey.entries()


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
    def __init__(self, items: Iterable[Path | Case] = ()) -> None:
        self._files: list[Found] = []
        self._slices: list[Slice] = []
        self._volumes: list[Path] = []
        self._exams: list[Entry] = []
        for item in items:
            self._add(item)

    def join(self, other: "_Survey") -> None:
        self._files += other._files
        self._slices += other._slices
        self._volumes += other._volumes
        self._exams += other._exams

    def _add(self, item: Path | Case) -> None:
        case, path = (item, item.image) if isinstance(item, Case) else (None, item)
        entry = Entry(str(path or (case and case.where)), (path.absolute(),) if path else (), case=case)
        try:
            if case:
                entry = _corrected(entry, case)
            if case and is_exam_case(case):
                self._exams.append(_exam_entry(exam_of_case(case), case))
            elif path is None:
                raise InputError(f"{entry.source} names no image.")
            else:
                self._add_file(path, entry)
        except InputError as error:
            self._files.append(Found(replace(entry, problem=str(error))))

    def entries(self) -> list[Entry]:
        exams = self._exams + [_exam_entry(exam) for exam in find_exams(self._slices, self._volumes)]
        claimed = {path for exam in exams for path in exam.paths}
        # An exam's reports, segmentations and screenshots are part of it.
        studies = {exam.study for exam in exams} - {""}
        files = [
            file
            for file in self._files
            if file.entry.case
            or not (
                claimed.issuperset(file.entry.paths) or (file.entry.study in studies and file.entry.modality != "NM")
            )
        ]
        images = [file for file in files if file.entry.case or file.entry.modality != "SEG"]
        return join_heads(images if images or exams else files) + exams

    def _add_file(self, path: Path, entry: Entry) -> None:
        file_format = format_of(path)
        if file_format == DICOM:
            self._add_dicom(path, entry)
            return
        if file_format in VOLUME_FORMATS and not entry.case:
            self._volumes.append(path)
        self._files.append(Found(entry))

    def _add_dicom(self, path: Path, entry: Entry) -> None:
        from bsgi.reading.dicom_file import opened_dicom, text
        from bsgi.reading.gamma import require_planar
        from bsgi.reading.header import read_header

        with opened_dicom(path, pixels=False) as dataset:
            modality = text(dataset, "Modality")
            if modality == "MR" and not entry.case:
                self._slices += slices_of(path, dataset)
                return
            patient, study = patient_id(text(dataset, "PatientID")), text(dataset, "StudyInstanceUID")
            entry = replace(entry, modality=modality, patient=entry.patient or patient, study=entry.study or study)
            try:
                header = read_header(path, dataset)
                entry = replace(
                    entry, modality=header.modality, side=entry.side or header.side, view=entry.view or header.view
                )
                if header.modality == "NM":
                    require_planar(path, dataset, header)
            except InputError as error:
                self._files.append(Found(replace(entry, problem=str(error))))
            else:
                self._files.append(Found(entry, header if header.modality == "NM" else None))


def _corrected(entry: Entry, case: Case) -> Entry:
    # A view is often written as the camera shows it: LCC, or mediolateral oblique.
    side = case.side or _only(sides_in(case.view))
    given = {"patient": case.patient, "side": side, "view": _only(views_in(case.view)) or case.view}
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


def _only(found: set[str]) -> str:
    return "".join(found) if len(found) == 1 else ""


def _amount(case: Case, column: str) -> float | None:
    if is_missing(text := case.text(column)):
        return None
    amounts = set(readings(text).values())
    if len(amounts) != 1 or not min(amounts) > 0:
        raise InputError(f"{case.where}: {column} is {text!r}, which is not one positive number.")
    return amounts.pop()


def _exam_entry(exam: Exam, case: Case | None = None) -> Entry:
    paths = tuple(file.absolute() for file in exam.files)
    return Entry(
        exam.source, paths, "MR", exam.patient, exam.study, exam.side, problem=exam.problem, case=case, exam=exam
    )
