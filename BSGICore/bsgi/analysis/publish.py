"""The four tables and the top report, gathered from the studies' folders."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bsgi.analysis.corrections import CORRECTIONS, correction_path, set_aside
from bsgi.analysis.store import REPORT_FILE, STUDIES, TABLES, StudyIndex, StudyRecord, listed_view
from bsgi.analysis.study import Analysis, model_cells
from bsgi.analysis.summary import Summary
from bsgi.cohorts import Journal
from bsgi.core.files import file_checksum, whole_file
from bsgi.reports.page import write_page
from bsgi.tables import Row, stream_table

PAGE_ROWS = 100
_CHANGE_CELLS = (
    *("patient", "side", "view", "rank", "change", "days_since_prior"),
    *("area_ratio_to_prior", "diameter_change_mm", "tbr_mean_ratio_to_prior"),
)
_FIRST_COLUMNS = {
    "views": ("source", "status", "reason", "patient", "side", "view", "score", "band", "flags", "study"),
    "projections": ("source", "projection", "patient", "side", "view", "score", "heatmap"),
    "breasts": ("patient", "study", "side", "score", "band", "views", "flags"),
    "lesions": ("source", "rank", "mask", "lesion_id", "score"),
}


@dataclass
class Overview:
    """The little that is kept in memory of all the studies."""

    columns: dict[str, dict[str, None]] = field(
        default_factory=lambda: {table: dict.fromkeys(names) for table, names in _FIRST_COLUMNS.items()}
    )
    views: list[Row] = field(default_factory=list)
    breasts: list[Row] = field(default_factory=list)
    changes: list[Row] = field(default_factory=list)
    versions: list[dict[str, str]] = field(default_factory=list)
    corrections: set[str] = field(default_factory=set)

    @property
    def has_scores(self) -> bool:
        return any(row["score"] is not None for row in self.views)

    def add(self, record: StudyRecord, out: Path) -> None:
        for table in TABLES:
            for row in getattr(record, table):
                self.columns[table].update(dict.fromkeys(row))
        breast_scores = {(row.get("phase"), row["side"]): row.get("score") for row in record.breasts}
        for row in record.views:
            breast = breast_scores.get((row.get("phase"), row["side"])) if row["status"] == "ok" else None
            self.views.append(listed_view(row) | {"breast_score": breast})
        self.breasts += [_cells(row, ("patient", "study", "phase", "side", "score", "band")) for row in record.breasts]
        self.changes += [_cells(row, _CHANGE_CELLS) for row in record.lesions if row.get("change")]
        self.corrections |= {
            correction_path(out, each["fingerprint"]).name
            for each, row in zip(record.inputs, record.views, strict=False)
            if row.get("outline") == "corrected"
        }
        if record.versions and record.versions not in self.versions:
            self.versions.append(record.versions)


def publish(index: StudyIndex, analysis: Analysis, journal: Journal) -> tuple[Summary, list[dict[str, str]]]:
    """Write the tables and the report. Also return the library versions that the studies were analysed with."""
    out, overview = analysis.out, Overview()
    for record in index.records(out):
        overview.add(record, out)
    notes = [
        f"{path} was not used: no view of this run that was outlined has its pixels."
        for path in sorted((out / CORRECTIONS).glob("*.nrrd"))
        if path.name not in overview.corrections
    ]
    for table in TABLES:
        columns = [*(name for name in overview.columns[table] if name not in ("model", "caveat")), "model", "caveat"]
        write = partial(stream_table, rows=_rows(index, table, analysis), columns=columns)
        notes += _replace(out / f"{table}.csv", write, journal)
    if len(index.folders) == 1:
        write = partial(shutil.copyfile, out / STUDIES / index.folders[0] / REPORT_FILE)
    else:
        write = partial(_write_cohort_page, overview=overview, analysis=analysis)
    notes += _replace(out / REPORT_FILE, write, journal)
    counts = dict(Counter(row["status"] for row in overview.views))
    problems = [_cells(row, ("source", "status", "reason")) for row in overview.views if row["status"] != "ok"]
    caveat = model_cells(analysis.card if overview.has_scores else None)["caveat"]
    return Summary(out, counts, overview.breasts, problems, caveat, notes), overview.versions


def _write_cohort_page(path: Path, overview: Overview, analysis: Analysis) -> None:
    views = overview.views
    write_page(
        path,
        "analysis/templates/cohort.html",
        title="Cohort",
        views=views,
        changes=overview.changes,
        studies=len({row["report"] for row in views} - {None}),
        statuses=Counter(row["status"] for row in views),
        bands=Counter(row["band"] for row in views if row["band"]),
        flagged=sum(bool(row["flags"]) for row in views),
        card=analysis.card if overview.has_scores else None,
        settings=analysis.settings,
        page_rows=PAGE_ROWS,
    )


def _cells(row: Row, names: tuple[str, ...]) -> Row:
    return {name: row.get(name) for name in names}


def _rows(index: StudyIndex, table: str, analysis: Analysis) -> Iterator[Row]:
    about = model_cells(analysis.card)
    return (about | row for record in index.records(analysis.out) for row in getattr(record, table))


def _replace(path: Path, write: Callable[[Path], object], journal: Journal) -> list[str]:
    """Write a file anew. If someone has edited the one that is there, that is kept too, and a note says where."""
    with whole_file(path) as scratch:
        write(scratch)
        journal.put(["wrote", file_checksum(scratch)], True)
        if path.exists() and not journal.get(["wrote", file_checksum(path)]):
            kept = set_aside(path, path.parent).name
            return [f"{path.name} had been edited, or is from another version of BSGI, and is kept as {kept}."]
    return []
