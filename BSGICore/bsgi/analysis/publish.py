"""The tables and the top report, gathered from the studies' folders."""

import pickle
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from bsgi.analysis.cases import CASES_COLUMNS, case_rows
from bsgi.analysis.corrections import CORRECTIONS, correction_path, set_aside
from bsgi.analysis.following.breasts import followed_breasts
from bsgi.analysis.following.given_ids import apply_ids
from bsgi.analysis.following.pages import WATERFALL_FILE, PatientPages
from bsgi.analysis.following.response import RESPONSE_COLUMNS, response_rows
from bsgi.analysis.following.sites import Sites
from bsgi.analysis.store import REPORT_FILE, STUDIES, TABLES, StudyIndex, StudyRecord, listed_view
from bsgi.analysis.study import NO_MODEL_CAVEAT, Analysis, model_cells
from bsgi.analysis.summary import Summary
from bsgi.cohorts import Journal
from bsgi.core.files import file_checksum, whole_file, write_text
from bsgi.core.registry import MODALITIES
from bsgi.models import ModelCard
from bsgi.reports.page import write_page
from bsgi.tables import Row, stream_table

PAGE_ROWS = 100
_IN_MEMORY_BYTES = 2**22
_FIRST_COLUMNS = {
    "views": ("source", "status", "reason", "patient", "side", "view", "score", "band", "flags", "study"),
    "projections": ("source", "projection", "patient", "side", "view", "score", "heatmap"),
    "breasts": ("patient", "study", "side", "score", "band", "views", "flags"),
    "lesions": ("source", "rank", "mask", "lesion_id", "score"),
    "response": RESPONSE_COLUMNS,
    "cases": CASES_COLUMNS,
}


@dataclass
class Overview:
    """The little that is kept in memory of all the studies."""

    views: list[Row] = field(default_factory=list)
    breasts: list[Row] = field(default_factory=list)
    versions: list[dict[str, str]] = field(default_factory=list)
    corrections: set[str] = field(default_factory=set)
    scored: dict[str, None] = field(default_factory=dict)  # the modalities that have a score

    def cards(self, analysis: Analysis) -> list[ModelCard]:
        """Of the models whose scores are in the tables."""
        models = (analysis.model_for(MODALITIES[name]) for name in self.scored)
        return list({model.card.checksum: model.card for model in models if model}.values())

    def add(self, record: StudyRecord, out: Path) -> None:
        if any(row.get("score") is not None for row in record.views):
            self.scored[record.modality] = None
        breast_scores = {(row.get("phase"), row["side"]): row.get("score") for row in record.breasts}
        for row in record.views:
            breast = breast_scores.get((row.get("phase"), row["side"])) if row["status"] == "ok" else None
            self.views.append(listed_view(row) | {"breast_score": breast})
        told = ("patient", "study", "date", "phase", "side", "score", "band", "flag_codes")
        self.breasts += [_cells(row, told) for row in record.breasts]
        self.corrections |= {
            correction_path(out, each["fingerprint"]).name
            for each, row in zip(record.inputs, record.views, strict=False)
            if row.get("outline") == "corrected"
        }
        if record.versions and record.versions not in self.versions:
            self.versions.append(record.versions)


class _HeldTable:
    """A table's rows in a temporary file, since its columns are known only when the last row is."""

    def __init__(self, file: IO[bytes], first_columns: Sequence[str], is_of_model: bool) -> None:
        self._file, self._columns, self._batches = file, dict.fromkeys(first_columns), 0
        self._last_columns = ("model", "caveat") if is_of_model else ()

    def add(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._columns.update(dict.fromkeys(row))
        pickle.dump(rows, self._file)
        self._batches += 1

    def write(self, path: Path, about: Row) -> None:
        self._file.seek(0)
        rows = (about | row for _ in range(self._batches) for row in pickle.load(self._file))
        columns = [name for name in self._columns if name not in (*self._last_columns, "sightings")]
        stream_table(path, rows, [*columns, *self._last_columns])


def publish(index: StudyIndex, analysis: Analysis, journal: Journal) -> tuple[Summary, list[dict[str, str]]]:
    """Write the tables and the report. Also return the library versions that the studies were analysed with."""
    out, overview, sites = analysis.out, Overview(), Sites(analysis.out, journal)
    pages, notes = PatientPages(out, journal), []
    with ExitStack() as files:
        tables = {
            name: _HeldTable(files.enter_context(SpooledTemporaryFile(_IN_MEMORY_BYTES)), columns, name != "cases")
            for name, columns in _FIRST_COLUMNS.items()
        }
        for records in index.patients(out):
            lost = [name for record in records for name in apply_ids(out, record)]
            notes += [f"The corrected ID {name} was not used in one image: no outline lies there now." for name in lost]
            response = response_rows(followed_breasts(records), sites)
            pages.add(response)
            tables["response"].add(response)
            for record in records:
                overview.add(record, out)
                tables["cases"].add(list(case_rows(record)))
                for name in TABLES:
                    tables[name].add(getattr(record, name))
        overview.add(StudyRecord(views=index.unassigned_rows), out)
        tables["views"].add(index.unassigned_rows)
        notes += [
            f"{path} was not used: no view of this run that was outlined has its pixels."
            for path in sorted((out / CORRECTIONS).glob("*.nrrd"))
            if path.name not in overview.corrections
        ]
        cards = overview.cards(analysis)
        about = model_cells(cards[0] if len(cards) == 1 else analysis.card)  # for rows that are in no study
        for name, table in tables.items():
            notes += _replace(out / f"{name}.csv", partial(table.write, about=about), journal)
    pages.remove_others()
    if pages.outcomes or (out / WATERFALL_FILE).exists():
        notes += _replace(out / WATERFALL_FILE, partial(write_text, text=pages.waterfall()), journal)
    if len(index.folders) == 1:
        write = partial(shutil.copyfile, out / STUDIES / index.folders[0] / REPORT_FILE)
    else:
        write = partial(_write_cohort_page, overview=overview, pages=pages, analysis=analysis)
    notes += _replace(out / REPORT_FILE, write, journal)
    counts = dict(Counter(row["status"] for row in overview.views))
    problems = [_cells(row, ("source", "status", "reason")) for row in overview.views if row["status"] != "ok"]
    caveat = " ".join(f"{card.name}: " * (len(cards) > 1) + card.caveat for card in cards) or NO_MODEL_CAVEAT
    return Summary(out, counts, overview.breasts, problems, caveat, notes), overview.versions


def _write_cohort_page(path: Path, overview: Overview, pages: PatientPages, analysis: Analysis) -> None:
    views = overview.views
    write_page(
        path,
        "analysis/templates/cohort.html",
        title="Cohort",
        views=views,
        lesions=pages.outcomes,
        waterfall=pages.outcomes and pages.waterfall(linked=True),
        waterfall_file=WATERFALL_FILE,
        studies=len({row["report"] for row in views} - {None}),
        statuses=Counter(row["status"] for row in views),
        bands=Counter(row["band"] for row in views if row["band"]),
        flagged=sum(bool(row["flags"]) for row in views),
        cards=overview.cards(analysis),
        settings=analysis.settings,
        page_rows=PAGE_ROWS,
    )


def _cells(row: Row, names: tuple[str, ...]) -> Row:
    return {name: row.get(name) for name in names}


def _replace(path: Path, write: Callable[[Path], object], journal: Journal) -> list[str]:
    """Write a file anew. If someone has edited the one that is there, that is kept too, and a note says where."""
    with whole_file(path) as scratch:
        write(scratch)
        journal.put(["wrote", file_checksum(scratch)], True)
        if path.exists() and not journal.get(["wrote", file_checksum(path)]):
            kept = set_aside(path, path.parent).name
            return [f"{path.name} had been edited, or is from another version of BSGI, and is kept as {kept}."]
    return []
