"""A study's folder in the results. Its `study.json` is written last, so a folder that has one is whole."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from bsgi.cohorts import input_checksum
from bsgi.core.files import plain, read_json, write_text
from bsgi.errors import InputError

STUDY_FORMAT = 1
STUDIES = "studies"
STUDY_FILE = "study.json"
TABLES = ("views", "projections", "breasts", "lesions")

Row = dict[str, Any]


@dataclass
class StudyRecord:
    """A study's rows of each table, and what they were made from. Paths are relative to the results folder."""

    folder: str = ""
    key: str = ""  # changes with the inputs, the settings, the model and the corrections
    inputs: list[Row] = field(default_factory=list)
    views: list[Row] = field(default_factory=list)
    projections: list[Row] = field(default_factory=list)
    breasts: list[Row] = field(default_factory=list)
    lesions: list[Row] = field(default_factory=list)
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
        except (FileNotFoundError, ValueError):
            return None
        if fields["format_version"] > STUDY_FORMAT:
            raise InputError(f"{path} has format {fields['format_version']}. Update BSGI to use it.")
        return cls(**fields)

    def save(self, out: Path) -> None:
        write_text(out / STUDIES / self.folder / STUDY_FILE, json.dumps(vars(self), default=plain))

    def changed_files(self, out: Path) -> list[str]:
        return [name for name, checksum in self.files.items() if input_checksum(out / name) != checksum]

    def clear(self, out: Path) -> None:
        """Remove what the analysis wrote, the record first. Anything else that was put in the folder stays."""
        (out / STUDIES / self.folder / STUDY_FILE).unlink()
        for name in self.files:
            if (out / name).resolve().is_relative_to(out / STUDIES):
                (out / name).unlink(missing_ok=True)
