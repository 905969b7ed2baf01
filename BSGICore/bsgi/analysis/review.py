"""Going through a run's finished cases, even while it runs: listing them, opening one, and correcting it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from bsgi.analysis.cases import with_exam
from bsgi.analysis.corrections import save_correction
from bsgi.analysis.following.breasts import FollowedBreast, StoredScan, followed_breasts
from bsgi.analysis.following.edited_table import adopt_edited_ids
from bsgi.analysis.following.given_ids import apply_ids, pin_ids, save_ids
from bsgi.analysis.inputs import Checksums, StudyTask
from bsgi.analysis.run import held_run, tables_lock
from bsgi.analysis.settings import Settings
from bsgi.analysis.store import INDEX_FILE, STUDIES, StudyIndex, StudyRecord, finished_studies, listed_view
from bsgi.analysis.study import Analysis
from bsgi.cohorts import Journal
from bsgi.cohorts.journal import JOURNAL_FILE
from bsgi.core.files import plain, read_json
from bsgi.core.registry import MODALITIES
from bsgi.errors import InputError
from bsgi.reading import Entry, Image, View, read_image, read_mask
from bsgi.runs import RUN_FILE
from bsgi.tables import Row


class OpenView(TypedDict):
    view: View | Image  # of an exam, the map on which its visits are compared
    masks: list[np.ndarray]
    lesion_ids: list[str]
    heatmap: np.ndarray | None  # of the main projection
    heatmap_meaning: str
    heatmap_top: float
    name: str  # the patient, side, view and date
    visit: int  # from 1
    unit: float  # pixels divided by this can be compared between visits
    other_visit: "OpenView | None"


def list_views(out: str | Path) -> list[Row]:
    """A short row for each input that has been dealt with."""
    out = Path(out)
    records = StudyIndex.load(out).records(out) if _is_finished(out) else finished_studies(out)
    return [listed_view(row) for record in records for row in record.views]


def open_view(out: str | Path, source: str, report: str | None = None, compare: bool = False) -> OpenView:
    """The input in the row of `source`. Its row's `report` saves searching every study for it.

    With `compare`, `other_visit` is the same view at the patient's first visit or, for that visit, at her last.
    """
    out = Path(out)
    record = _record_of(out, source, report)
    records = _with_patient(out, record)
    breasts = followed_breasts(records)
    found = _opened(out, record, source, breasts)
    if compare and (other := _other_visit(source, breasts)):
        with suppress(InputError):  # it says so itself when it is opened
            found["other_visit"] = _opened(out, other.record, other.row["source"], breasts)
    return found


def correct_outlines(
    out: str | Path,
    source: str,
    masks: Sequence[np.ndarray],
    report: str | None = None,
    lesion_ids: Sequence[str] | None = None,
) -> list[Row]:
    """Replace an input's outlines for good, measure its study again, and return the study's short rows.

    `lesion_ids` corrects which lesion each mask is; a blank one is matched by its place. The tables and the top report
    follow at once or, if the run is not finished, when it is.
    """
    out = Path(out)
    record = _record_of(out, source, report)
    entry, image = _read(out, record, source)
    if any(
        row["source"] == source and row["status"] == "unsuitable" and not row.get("outline") for row in record.views
    ):
        raise InputError(f"{source} is unsuitable for the model, so it has no outlines to correct.")
    if lesion_ids is not None and len(lesion_ids) != len(masks):
        raise InputError(f"{source} has {len(masks)} outlines and {len(lesion_ids)} lesion IDs. Give one for each.")
    with tables_lock(out):
        if _is_finished(out):
            with Journal(out / JOURNAL_FILE, None) as journal:
                adopt_edited_ids(out, journal)
        save_correction(out, entry, image, masks)
        _keep_ids(out, record, entry, masks, lesion_ids)
        run = read_json(out / RUN_FILE)
        analysis = _analysis_again(out, run)
        for row in record.lesions:
            if row["source"] == source:  # or an earlier edit of these files would be taken for the newer correction
                (out / row["mask"]).unlink(missing_ok=True)
        entries = tuple(entry if each.source == source and entry.exam else each for each in record.entries())
        task = StudyTask(record.folder, record.modality, MODALITIES[record.modality], entries)
        rows: list[Row] = analysis.write_study(task)["views"]
        if _is_finished(out):
            with held_run(analysis, run["command"], run["settings"]["inputs"]) as held:
                held.publish(StudyIndex.load(out))
    return rows


def _analysis_again(out: Path, run: Row) -> Analysis:
    """The run's own model and settings, since its tables must not mix two models' results."""
    try:
        analysis = Analysis.of(out, Settings.load(out / RUN_FILE))
        analysis.check(runs_here=True, is_new=False)
        if any(run["settings"][name] != value for name, value in plain(analysis.record()).items()):
            raise InputError("The model or preset has changed since the run.")
    except InputError as error:
        raise InputError(
            f"The correction is saved, but not measured. {error} "
            f"To use it, analyse again into a new folder, with --corrections {out}"
        ) from error
    return analysis


def _keep_ids(
    out: Path, record: StudyRecord, entry: Entry, masks: Sequence[np.ndarray], lesion_ids: Sequence[str] | None
) -> None:
    """A cases table's IDs outlive its masks. A corrected ID fixes all those of its breast, as it refers to them."""
    if lesion_ids is None:
        apply_ids(out, record)
        given = {row["mask"]: row["lesion_id"] for row in record.lesions if row["source"] == entry.source}
        pin_ids(out, record, {mask: name for mask, name in given.items() if name})
        return
    records = _with_patient(out, record)
    for breast in followed_breasts(records):
        if any(scan.row["source"] == entry.source for scan in breast.scans):
            for each in records:
                pin_ids(out, each, breast.id_of_mask())
    named = [(name, mask) for name, mask in zip(lesion_ids, masks, strict=True) if np.any(mask)]
    save_ids(out, entry.fingerprint, [name for name, _ in named], [np.asarray(mask) for _, mask in named])


def _is_finished(out: Path) -> bool:
    return (out / INDEX_FILE).exists() and read_json(out / RUN_FILE)["finished"]


def _record_of(out: Path, source: str, report: str | None) -> StudyRecord:
    report = report or next((row["report"] for row in list_views(out) if row["source"] == source), None)
    record = StudyRecord.load(out, Path(report).parent.name) if report else None
    if record is None or not any(each["source"] == source and not each["problem"] for each in record.inputs):
        raise InputError(f"{out} has no finished results for {source}.")
    return record


def _with_patient(out: Path, record: StudyRecord) -> list[StudyRecord]:
    """The study among its patient's others, with the IDs that have been corrected."""
    patient, start = record.views[0]["patient"], record.folder.rpartition("-")[0] + "-"
    folders = StudyIndex.load(out).folders if _is_finished(out) else sorted(p.name for p in out.glob(f"{STUDIES}/*"))
    named_alike = [name for name in folders if patient and name.startswith(start)]
    found = [record if name == record.folder else StudyRecord.load(out, name) for name in named_alike]
    records = [each for each in found if each and each.views[0]["patient"] == patient]
    records = records if record.folder in named_alike else [record]
    for each in records:
        apply_ids(out, each)
    return records


def _read(out: Path, record: StudyRecord, source: str) -> tuple[Entry, View | Image]:
    entry = next(each for each in record.entries() if each.source == source and not each.problem)
    maps = [each["file"] for each in record.images if each["source"] == source]
    is_exam = MODALITIES[record.modality].is_large
    if not entry.paths or (is_exam and not maps):
        raise InputError(f"{source} is not an image in a file, or was not outlined. Its results are beside its report.")
    image = replace(read_image(out / maps[0]), source=source, modality="MR") if is_exam else entry.read()
    fingerprint = image.fingerprint if isinstance(image, View) else Checksums().of_exam(entry)
    if fingerprint != entry.fingerprint:
        raise InputError(f"{source} has changed since it was analysed. Run the analysis again first.")
    return with_exam(entry) if is_exam else entry, image


def _opened(out: Path, record: StudyRecord, source: str, breasts: Sequence[FollowedBreast]) -> OpenView:
    entry, image = _read(out, record, source)
    rows, scan = [row for row in record.lesions if row["source"] == source], _scan_of(source, breasts)[1]
    projection = image.main_projection if isinstance(image, View) else ""
    mapped = (row for row in record.projections if (row["source"], row["projection"]) == (source, projection))
    heatmap: Row = next((row for row in mapped if "heatmap" in row), {})
    return OpenView(
        view=image,
        masks=[read_mask(out / row["mask"], image) for row in rows],
        lesion_ids=[row["lesion_id"] for row in rows],
        heatmap=read_image(out / heatmap["heatmap"]).pixels if heatmap else None,
        heatmap_meaning=heatmap.get("heatmap_meaning", ""),
        heatmap_top=record.heatmap_top,
        name=" ".join(filter(None, (entry.patient or Path(source).name, entry.side, entry.view, entry.identity.date))),
        visit=scan.visit + 1 if scan else 1,
        unit=scan.image.get("unit", 1.0) if scan else 1.0,
        other_visit=None,
    )


def _scan_of(source: str, breasts: Sequence[FollowedBreast]) -> tuple[list[StoredScan], StoredScan | None]:
    """All scans of the input's breast, and its own."""
    found = ((breast.scans, scan) for breast in breasts for scan in breast.scans if scan.row["source"] == source)
    return next(found, ([], None))


def _other_visit(source: str, breasts: Sequence[FollowedBreast]) -> StoredScan | None:
    scans, own = _scan_of(source, breasts)
    if not own or not (others := [scan for scan in scans if scan.visit != own.visit and scan.view == own.view]):
        return None
    others = [scan for scan in others if scan.row["phase"] == own.row["phase"]] or others
    return others[0] if others[0].visit < own.visit else others[-1]
