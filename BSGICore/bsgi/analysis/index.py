"""Which studies make up a run, and their rows, one patient at a time so that memory stays flat."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

from bsgi.analysis.store import STUDIES, STUDY_FORMAT, Row, StudyRecord
from bsgi.core.files import read_json, write_text
from bsgi.errors import BSGIError

INDEX_FILE = f"{STUDIES}/index.json"


@dataclass(frozen=True)
class Index:
    folders: list[str]  # a patient's studies are next to each other
    strays: list[Row]  # the rows of `views.csv` that are in no folder
    format_version: int = STUDY_FORMAT

    @classmethod
    def load(cls, out: Path) -> Self:
        return cls(**read_json(out / INDEX_FILE))

    def save(self, out: Path) -> None:
        write_text(out / INDEX_FILE, json.dumps(vars(self)))

    def records(self, out: Path) -> Iterator[StudyRecord]:
        """Each study, compared with the patient's one before, and then the strays."""
        for patient, group in groupby((_required(out, folder) for folder in self.folders), _patient):
            yield from (_followed if patient else iter)(group)
        yield StudyRecord(views=self.strays)


def _required(out: Path, folder: str) -> StudyRecord:
    if (record := StudyRecord.load(out, folder)) is None:
        raise BSGIError(
            f"The results in {out / STUDIES / folder} are missing. Run again, on files that all workers share."
        )
    return record


def _patient(record: StudyRecord) -> str:
    return record.views[0]["patient"]


def _followed(studies: Iterable[StudyRecord]) -> list[StudyRecord]:
    records = list(studies)
    outlined = [record for record in records if any(row.get("outline") for row in record.views)]
    if len(outlined) < 2:
        return records
    from bsgi.segmentation import relate

    related = relate(
        [row for record in outlined for row in record.views], [row for record in outlined for row in record.lesions]
    )
    lesions = iter(related.lesions)
    for record in outlined:
        record.lesions = [next(lesions) for _ in record.lesions]
        record.breasts = [
            row | related.breasts.get((row["patient"], row["study"], row["side"]), {}) for row in record.breasts
        ]
    return records
