"""Opening one exam from Python."""

from pathlib import Path

from bsgi.reading.dce.exam import Exam
from bsgi.reading.dce.finding import only_exam


def find_exam(*paths: str | Path, phases: str = "") -> Exam:
    """The one exam in a folder or in the files given. `phases` overrides the automatic choice, as in `2,4,7`."""
    return only_exam(*paths).with_phases(phases)
