"""What a finished analysis tells its caller."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REPORT_FILE = "report.html"
_LISTED = (
    *("source", "status", "reason", "patient", "side", "view", "score", "band", "flags"),
    *("lesion_count", "outline", "report", "thumbnail", "caveat"),
)


@dataclass(frozen=True)
class Summary:
    out: Path
    counts: dict[str, int]  # inputs by status
    breasts: list[dict[str, Any]]  # patient, study, side, score, band
    problems: list[dict[str, Any]]  # source, status and reason of each input that is not `ok`
    caveat: str
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> Path:
        return self.out / REPORT_FILE


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def listed_view(row: Mapping[str, Any]) -> dict[str, Any]:
    """The cells of a row of `views.csv` that the cohort page and the panel's list show."""
    return {name: row.get(name) for name in _LISTED}
