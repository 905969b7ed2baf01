"""Open one exam from Python."""

from pathlib import Path

from bsgi.reading.dce.exam import Exam
from bsgi.reading.dce.finding import only_exam


def find_exam(*paths: str | Path, phases: str = "") -> Exam:
    """Find a DCE exam and choose its three phases, from headers alone.

    Args:
        paths: A folder or files, which hold one exam as DICOM, NIfTI or NRRD.
        phases: Your own choice of the pre-contrast and two post-contrast volumes, such as `2,4,7`.

    Example:
        >>> print(*find_exam("exam").summary_lines(), sep="\\n")
    """
    return only_exam(*paths).with_phases(phases)
