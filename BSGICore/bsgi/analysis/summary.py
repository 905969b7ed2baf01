"""What a finished analysis tells its caller."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bsgi.analysis.store import REPORT_FILE
from bsgi.tables import Row


@dataclass(frozen=True)
class Summary:
    out: Path
    counts: dict[str, int]  # inputs by status
    breasts: list[Row]  # patient, study, phase, side, score, band
    problems: list[Row]  # source, status and reason of each input that is not `ok`
    caveat: str
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> Path:
        return self.out / REPORT_FILE


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
