"""What a finished analysis tells its caller."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bsgi.analysis.store import REPORT_FILE
from bsgi.tables import Row


@dataclass(frozen=True)
class Summary:
    """What `analyze` returns.

    Attributes:
        out: The results folder. `report` is the path of its report.
        counts: How many inputs have each status.
        breasts: For each breast, its patient, study, date, phase, side, score, band and flag codes.
        problems: The source, status and reason of each input that is not `ok`.
        caveat: What must be said with the scores.
        notes: Anything else that the command would print.
    """

    out: Path
    counts: dict[str, int]
    breasts: list[Row]
    problems: list[Row]
    caveat: str
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> Path:
        return self.out / REPORT_FILE


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
