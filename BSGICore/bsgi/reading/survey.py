"""Finding the views and DCE exams among files, folders and cases tables, from headers alone."""

import math
import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bsgi.cohorts import Workers, input_checksum, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.identity import Identity, separate_visits
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import InputError
from bsgi.reading.dce.exam import Exam
from bsgi.reading.dce.finding import exam_of_case, find_exams, is_exam_case
from bsgi.reading.dce.volumes import Slice
from bsgi.reading.entry import Entry, Header
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.loading import amount_of, frame_named_by, modality_named_by
from bsgi.reading.marks import Mark
from bsgi.reading.pairing import view_of_each
from bsgi.reading.times import on_day
from bsgi.reading.walk import files_under
from bsgi.tables import Table, TableSource, is_table, read_table
from bsgi.tables.cases import CASE_COLUMNS, Case, cases_of, read_cases
from bsgi.tables.cells import is_missing
from bsgi.tables.dates import parse_date

_CASES_FILE = "cases.csv"
_TIME_COLUMNS = {"acquired": ("acquisition_time", "acquired"), "injected": ("injection_time", "injected")}
_BATCH, _SECONDS_A_BATCH = 50, 0.1

KnownHeaders = dict[Path, tuple[str, Header]]  # of gamma files, with the checksum that each had


def find_inputs(
    inputs: Iterable[TableSource],
    exclude: Collection[Path] = (),
    progress: Progress = silent,
    jobs: int | None = 1,
    headers: KnownHeaders | None = None,
) -> list[Entry]:
    """An entry for each view, in the order given, then one for each DCE exam.

    A file that cannot be used is an entry with a `problem`. Only a broken cases table or an empty folder raises.
    Folders in `exclude` are not searched. `jobs` processes read the headers; None is as many as they merit.
    The gamma files in `headers` are not opened, and those that are read are added to it.
    """
    survey = _surveyed(list(_files_and_rows(list(inputs), exclude)), progress, jobs, headers or {})
    if headers is not None:
        headers |= survey.headers
    return survey.entries()


def one_or_many(given: Any) -> list[Any]:
    """A list of inputs as it is, and a path, a table or a view as a list of one."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(given, "columns")
    return list(given) if is_many else [given]


def entries_of_rows(cases: Sequence[Case], progress: Progress = silent, jobs: int | None = 1) -> list[Entry]:
    """Exactly one entry for each row, in order. The rows of a view's two files share one, whose `case` is head 1's.

    These are for a detector, so cells that only measurements or DCE exams need are not read.
    """
    rows = [replace(case, columns={name: case.text(name) for name in ("frame", "modality")}) for case in cases]
    return view_of_each(with_visits(_surveyed(rows, progress, jobs, {}).files))


def with_visits(entries: Sequence[Entry]) -> list[Entry]:
    """The entries, with each visit of a patient and each phase of a visit told apart."""
    identities = separate_visits([entry.identity for entry in entries], [entry.acquired for entry in entries])
    return [replace(entry, identity=identity) for entry, identity in zip(entries, identities, strict=True)]


def _surveyed(items: Sequence[Path | Case], progress: Progress, jobs: int | None, headers: KnownHeaders) -> "_Survey":
    paths = (item.image if isinstance(item, Case) else item for item in items)
    told = [(item, headers.get(path.absolute()) if path else None) for item, path in zip(items, paths, strict=True)]
    batches = [told[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    unread = math.ceil(sum(not known for _, known in told) / _BATCH)
    workers = Workers(Workers(jobs).processes(unread, _SECONDS_A_BATCH, SECONDS_TO_START_WITHOUT_TORCH))

    def count(update: Update) -> None:
        progress(Update(update.stage, min(update.done * _BATCH, len(items)), len(items)))

    survey = _Survey()
    for outcome in run_tasks(_Survey, batches, workers, stage="Finding images", progress=count):
        survey.join(outcome.result())
    return survey


def _files_and_rows(inputs: list[TableSource], exclude: Collection[Path]) -> Iterator[Path | Case]:
    """A file that is named twice is one input, and a table's row describes it."""
    sources = list(dict.fromkeys(Path(each) if isinstance(each, str | Path) else read_table(each) for each in inputs))
    tables = {
        each: _rows(each) for each in sources if not isinstance(each, Path) or (is_table(each) and each.is_file())
    }
    seen = {_name(path) for rows in tables.values() for row in rows for path in (row.image, row.mask) if path}
    for source in sources:
        if source in tables or isinstance(source, Table):
            yield from tables[source]
            continue
        items = _in_folder(source, exclude, tables) if source.is_dir() else [source]
        rows = [row for row in items if isinstance(row, Case) and not (row.image and _name(row.image) in seen)]
        seen.update(_name(row.image) for row in rows if row.image)
        files = {_name(file): file for file in items if isinstance(file, Path) and _name(file) not in seen}
        seen.update(files)
        yield from rows
        yield from files.values()


def _name(path: Path) -> str:
    return os.path.normcase(os.path.normpath(path.absolute()))


def _rows(table: TableSource) -> list[Case]:
    rows = read_cases(table, target=None)
    if not any(row.image or is_exam_case(row) for row in rows):
        raise InputError(f"{rows[0].table} names no images: it needs an `image` column.")
    return rows


def _in_folder(folder: Path, exclude: Collection[Path], given: Collection[TableSource]) -> list[Path | Case]:
    """The folder's images. Where a `cases.csv` in it lists one, that row describes it.

    Its masks are neither images nor outlines to measure: they may be the truth that the run is to be judged by.
    """
    files = files_under(folder, exclude)
    if not files:
        raise InputError(f"{folder} holds no image files.")
    folders = sorted({folder / parent for file in files for parent in file.relative_to(folder).parents} | {folder})
    paths = [path for each in folders if (path := each / _CASES_FILE).is_file() and path not in given]
    tables = [read_table(path, expect=CASE_COLUMNS) for path in paths]
    rows = [row for table in tables if len(table) and table.find("image", "pre") for row in cases_of(table, None)]
    masks = {_name(row.mask) for row in rows if row.mask}
    named = [(row, row.image or row.path("pre")) for row in rows]
    inside = [
        replace(row, mask=None) for row, path in named if path and Path(_name(path)).is_relative_to(_name(folder))
    ]
    return [*_first_of_each_image(inside), *(file for file in files if _name(file) not in masks)]


def _first_of_each_image(rows: Sequence[Case]) -> list[Case]:
    """An image may have a row for each lesion, and the first describes it. Other frames or phases are other images."""
    first_rows: dict[tuple[str, str, str], Case] = {}
    for row in rows:
        path = row.image or row.path("pre") or row.table
        first = first_rows.setdefault((_name(path), row.text("frame"), row.text("phases")), row)
        if row.patient and row.patient != first.patient:
            raise InputError(
                f"{row.where} files {path.name} under {row.patient!r}, and {first.where} under {first.patient!r}."
            )
    firsts = set(map(id, first_rows.values()))
    return [row for row in rows if id(row) in firsts or not is_missing(row.text("box"))]


def _with_marks(files: Sequence[Entry]) -> list[Entry]:
    """An input may have a row for each lesion or breast. The first becomes its entry, with the marks of them all."""
    merged: dict[Hashable, Entry] = {}
    for file in files:
        if not (case := file.case) or file.problem:
            merged[file] = file
            continue
        key = (tuple(map(_name, file.paths)), file.patient, case.text("frame"), case.text("phases"))
        first = merged.setdefault(key, file)
        try:
            marks = [Mark(case.mask.absolute(), (), case.identity.lesion)] if case.mask else []
            marks = marks or ([Mark(None, case.box, case.identity.lesion)] if case.box else [])
        except InputError as error:
            merged[key] = first.refused(str(error))
            continue
        cells = {**case.columns, "lesion_id": case.identity.lesion, "side": case.side}
        if marks or first is file or (file.exam and all(row["side"] != case.side for row in first.table_rows)):
            marked = tuple(dict.fromkeys((*first.marks, *marks)))
            merged[key] = replace(first, marks=marked, table_rows=(*first.table_rows, cells))
        else:
            merged[file] = file  # a plain repeat, which the run names
    return list(merged.values())


class _Survey:
    """A row is always one of `files`. MR slices and volumes that no row names may join into exams."""

    def __init__(self, items: Iterable[tuple[Path | Case, tuple[str, Header] | None]] = ()) -> None:
        self.files: list[Entry] = []
        self.headers: KnownHeaders = {}
        self._slices: list[Slice] = []
        self._volumes: list[Path] = []
        for item, known in items:
            if found := self._look_at(item, known[1] if known else None):
                self.files.append(found)

    def join(self, other: "_Survey") -> None:
        self.files += other.files
        self.headers |= other.headers
        self._slices += other._slices
        self._volumes += other._volumes

    def entries(self) -> list[Entry]:
        files = _with_marks(self.files)
        exams = [file for file in files if file.exam]
        listed = {path for exam in exams for path in exam.paths}
        found = list(map(_exam_entry, find_exams(self._slices, self._volumes)))
        claimed = listed | {path for exam in found for path in exam.paths}
        exams += [exam for exam in found if listed.isdisjoint(exam.paths)]
        studies = {exam.study for exam in exams} - {""}

        def is_in_exam(entry: Entry) -> bool:
            """An exam's reports, segmentations and screenshots are part of it."""
            if entry.case:
                return entry.exam is not None
            return claimed.issuperset(entry.paths) or (entry.study in studies and entry.modality != "NM")

        files = [file for file in files if not is_in_exam(file)]
        images = [file for file in files if file.case or file.modality not in ("SEG", "RTSTRUCT")]
        files = with_visits(images if images or exams else files)
        pairs = list(zip(files, view_of_each(files), strict=True))
        views = {view: view for file, view in pairs if view.paths[:1] == file.paths[:1]}
        for file, view in pairs:
            if file.marks and not view.marks:  # head 2 may be stored mirrored
                views[view] = view.refused(f"{file.source} is head 2. Give the mask or box on head 1, {view.source}.")
        return [*views.values(), *with_visits(exams)]

    def _look_at(self, item: Path | Case, header: Header | None) -> Entry | None:
        case, path = (item, item.image) if isinstance(item, Case) else (None, item)
        entry = Entry(str(path or (case and case.where)), (path.absolute(),) if path else (), case=case)
        try:
            if case:
                entry = replace(entry, identity=case.identity._replace(side=case.side))
                entry = replace(entry, corrections=_corrections(case))
                if is_exam_case(case):
                    return _exam_entry(exam_of_case(case), case)
            if path is None:
                raise InputError(f"{entry.source} names no image.")
            if header:
                return replace(
                    entry, modality="NM", identity=header.identity.corrected_by(entry.identity), header=header
                )
            if (file_format := format_of(path)) == DICOM:
                return self._look_at_dicom(path, entry)
        except InputError as error:
            return entry.refused(str(error))
        if file_format in VOLUME_FORMATS and not case:
            self._volumes.append(path)
        return entry

    def _look_at_dicom(self, path: Path, entry: Entry) -> Entry | None:
        from bsgi.reading.dce.dicom_slices import slices_of
        from bsgi.reading.dicom import opened_dicom, text
        from bsgi.reading.gamma import require_planar
        from bsgi.reading.header import read_header, visit_of

        with opened_dicom(path, pixels=False) as file:
            modality = text(file, "Modality")
            if modality == "MR" and not entry.case:
                self._slices += slices_of(path, file)
                return None
            try:
                header = read_header(path, file)
            except InputError as error:
                identity = visit_of(file).corrected_by(entry.identity)
                return replace(entry, modality=modality, identity=identity).refused(str(error))
            entry = replace(entry, modality=header.modality, identity=header.identity.corrected_by(entry.identity))
            if header.modality != "NM":
                return entry
            try:
                require_planar(path, file, header)
            except InputError as error:
                return entry.refused(str(error))
            self.headers[path.absolute()] = input_checksum(path), header
            return replace(entry, header=header)


def _corrections(case: Case) -> dict[str, object]:
    """The row's arguments for `read_view`."""
    amounts = {column: amount_of(case, column) for column in ("thickness_mm", "dose_mbq", "duration_s")}
    given = {"side": case.side, "view": case.identity.view, "pixel_mm": case.pixel_mm, "frame": frame_named_by(case)}
    given |= {"modality": modality_named_by(case)}
    for name, columns in _TIME_COLUMNS.items():
        if text := next((text for text in map(case.text, columns) if not is_missing(text)), ""):
            given[name] = on_day(text, case.identity.date) if name == "acquired" else text
    return {name: value for name, value in (given | amounts).items() if value not in ("", None)}


def _exam_entry(exam: Exam, case: Case | None = None) -> Entry:
    day = parse_date(exam.date)
    identity = Identity.of(patient=exam.patient, study=exam.study, date=day.isoformat() if day else "")
    identity = (identity.corrected_by(case.identity) if case else identity)._replace(side=exam.side)
    entry = Entry(exam.source, tuple(file.absolute() for file in exam.files), "MR", identity, case=case, exam=exam)
    return entry.refused(exam.problem) if exam.problem else entry
