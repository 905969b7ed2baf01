"""Keep a page for each patient who has a second visit. The tables are written after each edit; few pages change."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from bsgi.analysis.following.response import LARGER, SMALLER
from bsgi.cohorts import Journal, input_checksum
from bsgi.core.files import slug, value_checksum
from bsgi.reading import read_image
from bsgi.reports.response import Thresholds, outcomes, waterfall, write_patient_page
from bsgi.segmentation import COLUMN_HELP
from bsgi.tables import Row

PATIENTS = "patients"
WATERFALL_FILE = "waterfall.svg"
_THRESHOLDS = Thresholds(SMALLER, LARGER)
_LABELS = {name: label for name, (label, _) in COLUMN_HELP.items()}
_DIGITS = 12  # of the patient's checksum in a page's name, since two IDs may have one slug


class PatientPages:
    def __init__(self, out: Path, journal: Journal) -> None:
        self._out, self._journal = out, journal
        self.outcomes: list[Row] = []  # of each lesion, for the cohort's page

    def add(self, rows: Sequence[Row]) -> None:
        """Given one patient's response rows, bring her page up to date, and name it in their `page` cells."""
        if not any(row["visit_number"] > 1 for row in rows):
            return
        patient = rows[0]["patient"]
        page = f"{PATIENTS}/{slug(patient) or 'patient'}-{value_checksum(patient)[:_DIGITS]}.html"
        for row in rows:
            row["page"] = page
        self.outcomes += outcomes(rows)
        files = [each[name] for row in rows for each in row.get("sightings", ()) for name in ("pixels", "mask")]
        path, key = self._out / page, ["patient page", rows, [(self._out / name).exists() for name in files if name]]
        if self._journal.get(key) != input_checksum(path):
            write_patient_page(path, rows, lambda name: read_image(self._out / name), _THRESHOLDS, _LABELS)
            self._journal.put(key, input_checksum(path))

    def remove_others(self) -> None:
        """Remove the pages of patients who are no longer followed."""
        current = {self._out / row["page"] for row in self.outcomes}
        for path in set(self._out.glob(f"{PATIENTS}/*-{'[0-9a-f]' * _DIGITS}.html")) - current:
            path.unlink()

    def waterfall(self, linked: bool = False) -> Markup:
        return waterfall(self.outcomes, _THRESHOLDS, linked)
