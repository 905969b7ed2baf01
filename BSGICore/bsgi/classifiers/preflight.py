"""What every recipe checks and records before it claims a folder, so that a corrected run can use the same one."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.classifiers.settings import FEWEST_PATIENTS, ClassifierSettings
from bsgi.cohorts import input_checksum
from bsgi.core.files import value_checksum
from bsgi.errors import InputError
from bsgi.learning.folds import patients_per_class

COMMAND = "train classifier"


def shortfalls(
    source: str | Path,
    labels: Mapping[str, np.ndarray],
    patients: Sequence[str] | np.ndarray,
    settings: ClassifierSettings,
    left_out: Sequence[str] = (),
    note: str = "",
) -> dict[str, str]:
    """Why each target that has too few patients cannot be trained. If that is all of them, it raises."""
    least, reasons = FEWEST_PATIENTS[settings.recipe], {}
    for target, values in labels.items():
        negative, positive = patients_per_class(values, patients)
        if min(negative, positive) < least:
            reasons[target] = (
                f"{target} has {positive} positive and {negative} negative patients, and each class needs {least}."
            )
    if len(reasons) < len(labels):
        return reasons
    causes = list(reasons.values())
    if left_out:
        causes.append(f"{len(left_out)} rows could not be used. {left_out[0]}")
    raise InputError(f"{source}: {' '.join(causes)} {note}".strip())


def run_record(
    settings: ClassifierSettings, cases: Path, sheet: Path | None, images: Iterable[Path | None]
) -> dict[str, Any]:
    return settings.to_record() | {
        "cases": input_checksum(cases),
        "labels": input_checksum(sheet),
        "images": value_checksum([input_checksum(path) for path in images]),
    }
