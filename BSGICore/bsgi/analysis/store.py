"""The results folder on disk. A study's `study.json` is written last, so a folder that has one is whole."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from pathlib import Path
from typing import Self

from bsgi.analysis.doubt import doubt
from bsgi.cohorts import input_checksum
from bsgi.core.files import plain, read_json, write_text
from bsgi.core.flags import Flag
from bsgi.core.identity import Identity
from bsgi.errors import BSGIError, InputError
from bsgi.reading import Entry
from bsgi.reading.marks import Mark
from bsgi.tables import Row

STUDY_FORMAT = 3
STUDIES = "studies"
STUDY_FILE = "study.json"
INDEX_FILE = f"{STUDIES}/index.json"
REPORT_FILE = "report.html"
TABLES = ("views", "projections", "breasts", "lesions")  # whose rows a study holds
PUBLISHED_TABLES = (*TABLES, "response", "cases")
_STORED = ("source", "paths", "modality", "identity", "status", "problem", "corrections", "companions", "checksum")
_LISTED = (
    *("source", "status", "reason", "patient", "date", "phase", "side", "view", "score", "band", "flags"),
    *("lesion_count", "outline", "report", "thumbnail", "caveat"),
)


@dataclass(frozen=True)
class StudyRecord:
    """A study's rows of each table, and what they were made from. Paths are relative to the results folder."""

    folder: str = ""
    modality: str = ""
    inputs: list[Row] = field(default_factory=list)
    views: list[Row] = field(default_factory=list)
    projections: list[Row] = field(default_factory=list)
    breasts: list[Row] = field(default_factory=list)
    lesions: list[Row] = field(default_factory=list)
    images: list[Row] = field(default_factory=list)  # each `BreastImage`
    places: dict[str, list[float]] = field(default_factory=dict)  # of the outlines in their breast, by mask
    heatmap_top: float = 1.0  # of the colour scale that all its heatmaps share
    files: dict[str, str] = field(default_factory=dict)  # the checksum of each, as it was written
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = STUDY_FORMAT

    @classmethod
    def load(cls, out: Path, folder: str) -> Self | None:
        """None if the study was never finished."""
        path = out / STUDIES / folder / STUDY_FILE
        try:
            fields = read_json(path)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if fields["format_version"] > STUDY_FORMAT:
            raise InputError(f"{path} has format {fields['format_version']}. Update BSGI to use it.")
        fields = _from_format_1(fields) if fields["format_version"] == 1 else fields
        return cls(**(_from_format_2(fields) if fields["format_version"] <= 2 else fields))

    def save(self, out: Path) -> None:
        write_text(out / STUDIES / self.folder / STUDY_FILE, json.dumps(vars(self), default=plain))

    def entries(self) -> list[Entry]:
        return list(map(_entry_of, self.inputs))

    def changed_files(self, out: Path) -> list[str]:
        return [name for name, checksum in self.files.items() if input_checksum(out / name) != checksum]

    def edited_masks(self, out: Path) -> list[Row]:
        """The rows of the outlines whose files someone has changed."""
        present = [row for row in self.lesions if (out / row["mask"]).exists()]
        return [row for row in present if input_checksum(out / row["mask"]) != self.files[row["mask"]]]


def stored_entry(entry: Entry) -> Row:
    flags = [[flag.code, flag] for flag in entry.flags]
    return plain(
        {name: getattr(entry, name) for name in (*_STORED, "fingerprint", "marks", "table_rows")} | {"flags": flags}
    )


def _entry_of(stored: Row) -> Entry:
    paths, *companions = (tuple(map(Path, files)) for files in (stored["paths"], *stored["companions"]))
    flags = tuple(Flag(*flag) for flag in stored["flags"])
    identity = Identity(*stored["identity"])
    marks = tuple(Mark(mask and Path(mask), tuple(box), lesion) for mask, box, lesion in stored.get("marks", ()))
    entry = replace(Entry(**stored), paths=paths, companions=tuple(companions))
    return replace(entry, identity=identity, flags=flags, marks=marks)


def _from_format_1(fields: Row) -> Row:
    inputs = []
    for each in fields["inputs"]:
        entry = each.pop("entry")
        entry["identity"] = Identity(**{name: entry.pop(name) for name in ("patient", "study", "side", "view")})
        each |= {"problem": each.pop("reason"), "flags": [["named_twice", flag] for flag in each["flags"]]}
        inputs.append(entry | each)
    is_exam = any(each["modality"] == "MR" and each["status"] == "ok" for each in inputs)
    del fields["key"]
    return fields | {"inputs": inputs, "modality": "mri" if is_exam else "gamma"}


def _from_format_2(fields: Row) -> Row:
    """Places were measured from the nipple alone, lesions had no IDs, and some rows lacked cells that all now have."""
    for row in (*fields["views"], *fields["breasts"], *fields["lesions"]):
        row |= {name: row.get(name, "") for name in ("visit", "date", "phase")}
    for row in fields["breasts"]:
        row.setdefault("band", "")
    places = {}
    for row in fields["lesions"]:
        row["lesion_id"] = ""
        if (from_wall := row.get("chest_wall_distance_mm")) is not None and (share := row["wall_to_nipple_share"]):
            row["behind_nipple_mm"], row["beside_midline_mm"] = (
                from_wall * (1 / share - 1),
                row["nipple_line_offset_mm"],
            )
            places[row["mask"]] = [row["behind_nipple_mm"], row["beside_midline_mm"]]
    return fields | {"places": places}


def finished_studies(out: Path) -> Iterator[StudyRecord]:
    """Every whole study in the folder, whether or not the last run lists it."""
    return filter(None, (StudyRecord.load(out, folder.name) for folder in sorted(out.glob(f"{STUDIES}/*"))))


def listed_view(row: Row) -> Row:
    """The cells of a row of `views.csv` that the cohort page and the panel's list show."""
    return {name: row.get(name) for name in _LISTED} | {"doubt": doubt(row)}


@dataclass(frozen=True)
class StudyIndex:
    """Which studies make up a run."""

    folders: list[str]  # a patient's studies are next to each other
    unassigned_rows: list[Row]  # the rows of `views.csv` that are in no folder
    format_version: int = STUDY_FORMAT

    @classmethod
    def load(cls, out: Path) -> Self:
        fields = read_json(out / INDEX_FILE)
        return cls(fields["folders"], fields["strays" if fields["format_version"] == 1 else "unassigned_rows"])

    def save(self, out: Path) -> None:
        write_text(out / INDEX_FILE, json.dumps(vars(self)))

    def patients(self, out: Path) -> Iterator[list[StudyRecord]]:
        """Each patient's studies, so that one patient is in memory at a time. A study of nobody stands alone."""
        studies = (_required(out, folder) for folder in self.folders)
        return (list(own) for _, own in groupby(studies, lambda record: record.views[0]["patient"] or [record.folder]))

    def records(self, out: Path) -> Iterator[StudyRecord]:
        """The studies as they are stored, so with only those lesion IDs that a cases table gave."""
        yield from chain.from_iterable(self.patients(out))
        yield StudyRecord(views=self.unassigned_rows)


def _required(out: Path, folder: str) -> StudyRecord:
    if (record := StudyRecord.load(out, folder)) is None:
        raise BSGIError(
            f"The results in {out / STUDIES / folder} are missing. Run again, on files that all workers share."
        )
    return record
