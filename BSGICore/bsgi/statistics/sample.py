"""Labels, scores and patients, checked once and sorted once for every statistic."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsgi.core.identity import standard_spelling
from bsgi.errors import InputError

Figures = dict[str, Any]  # named results, as metrics.json holds them


@dataclass(frozen=True, eq=False)
class Sample:
    labels: np.ndarray  # bool
    scores: np.ndarray  # higher points to positive
    patients: np.ndarray  # numbered from 0, with none missed out

    @classmethod
    def of(cls, labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> "Sample":
        truth, values = np.asarray(labels), np.asarray(scores, dtype=float)
        if truth.ndim != 1 or truth.shape != values.shape:
            raise InputError(f"Give one score for each label: their shapes are {values.shape} and {truth.shape}.")
        if (odd := truth[(truth != 0) & (truth != 1)]).size:
            raise InputError(f"Labels must be 1 or 0, and one is {odd.tolist()[0]!r}.")
        if (unusable := np.flatnonzero(~np.isfinite(values))).size:
            raise InputError(f"The score at index {unusable[0]} is {values[unusable[0]]}. Leave out unscored rows.")
        if not has_both_classes(truth):
            raise InputError("The labels hold a single class or none. Both positives and negatives are needed.")
        return cls(truth.astype(bool), values, patient_numbers(patients, len(truth)))

    @cached_property
    def patient_count(self) -> int:
        return int(self.patients.max()) + 1

    @property
    def clustered(self) -> bool:
        return self.patient_count < len(self.labels)

    @cached_property
    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct scores from the highest down, and each row's place among them."""
        negated, places = np.unique(-self.scores, return_inverse=True)
        return -negated, places

    @cached_property
    def tallies(self) -> tuple[np.ndarray, np.ndarray]:
        """How many positive and how many negative rows have each distinct score."""
        values, places = self.levels
        positives = np.bincount(places[self.labels], minlength=len(values))
        return positives, np.bincount(places[~self.labels], minlength=len(values))

    def by_patient(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.patients, values, self.patient_count)

    def counts(self) -> Figures:
        positives = int(self.labels.sum())
        return {
            "rows": len(self.labels),
            "positives": positives,
            "negatives": len(self.labels) - positives,
            "patients": self.patient_count,
            "positive_patients": int(np.count_nonzero(self.by_patient(self.labels))),
            "negative_patients": int(np.count_nonzero(self.by_patient(~self.labels))),
        }


def linearised(
    name: str, value: float, influences: np.ndarray, low: float = -math.inf, high: float = math.inf
) -> Figures:
    """A figure and its t interval, from each patient's influence on it. If all are zero, there is no interval."""
    from scipy.special import stdtrit

    count = len(influences)
    margin = stdtrit(count - 1, 0.975) * math.sqrt(influences @ influences * count / max(count - 1, 1))
    reach = np.array([-margin, margin]) if margin > 1e-12 else np.full(2, np.nan)
    return {name: float(value), f"{name}_ci95": tuple(np.clip(value + reach, low, high).tolist())}


def pool(values: ArrayLike, units: ArrayLike, by: str = "mean") -> np.ndarray:
    """The `mean` or `max` of each unit's values, without its NaNs. Labels pool by `max`: any positive row decides.

    Units come in the order of their first rows, or in rising order if they are whole numbers.
    """
    numbers = np.asarray(values, dtype=float)
    places = patient_numbers(units, len(numbers))
    if by not in ("mean", "max"):
        raise InputError(f"Scores are pooled by mean or max, not {by!r}.")
    top = np.full(places.max(initial=-1) + 1, np.nan)
    np.fmax.at(top, places, numbers)
    if by == "max":
        return top
    # Measured from the top, so that the mean of equal scores is exactly that score.
    below = np.bincount(places, np.nan_to_num(numbers - top[places]))
    return top + below / np.maximum(np.bincount(places, np.isfinite(numbers)), 1)


def has_both_classes(labels: np.ndarray) -> bool:
    return bool(labels.any() and not labels.all())


def patient_numbers(patients: ArrayLike | None, rows: int) -> np.ndarray:
    """A number for each row's patient. A row whose ID is blank, NaN or such as `NA` is a patient of its own."""
    if patients is None:
        return np.arange(rows)
    names = np.asarray(patients)
    if names.shape != (rows,):
        raise InputError(f"Give one patient for each of the {rows} rows, not {names.size}.")
    if names.dtype.kind not in "iu":
        # IDs are numbered as they appear, which is much quicker than sorting text.
        first: dict[str | int, int] = {}
        keys = (text if _is_id(text) else row for row, text in enumerate(map(str, names.tolist())))
        return np.array([first.setdefault(key, len(first)) for key in keys], dtype=np.intp)
    return np.unique(names, return_inverse=True)[1]


def _is_id(text: str) -> bool:
    """No placeholder ends in a digit, which spares most IDs the slower test."""
    return text[-1:].isdigit() or bool(standard_spelling("patient", text))
