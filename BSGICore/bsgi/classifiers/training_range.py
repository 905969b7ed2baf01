"""The range of each feature in training: what is typical, what is far out, and which features drove a score."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bsgi.learning.scaling import likely_range, quantiles
from bsgi.models.estimators import Logit, Step
from bsgi.models.model import Arrays

_ROWS_AT_ONCE = 256


class TrainingRange(NamedTuple):
    """The fields are saved with a model, as arrays of these names."""

    low: np.ndarray
    typical: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, patients: Sequence[str]) -> Self:
        low, high = likely_range(x, patients)
        return cls(low, quantiles(x, [0.5])[0], high)

    @classmethod
    def saved_in(cls, arrays: Arrays) -> Self:
        return cls(*(arrays[name] for name in cls._fields))

    def far_out(self, values: np.ndarray, widths: float = 0.5) -> np.ndarray:
        """Which features lie outside the range by over so many of its widths."""
        margin = widths * (self.high - self.low) + 1e-9 * np.abs(self.typical)
        return (values < self.low - margin) | (values > self.high + margin)

    def contributions(self, estimator: Step, values: np.ndarray) -> np.ndarray:
        """How far each feature moves one case's log-odds, for an estimator that gives probabilities.

        It is the mean of two changes: putting that feature alone back to its typical value, and giving that feature
        alone to an otherwise typical case. For an additive model both are exact, and sum to the distance from typical.
        """
        return (_changes(estimator, self.typical, values) - _changes(estimator, values, self.typical)) / 2


def _changes(estimator: Step, start: np.ndarray, other: np.ndarray) -> np.ndarray:
    places = np.arange(len(start))
    blocks = np.array_split(places, -(-len(places) // _ROWS_AT_ONCE))
    swapped = np.concatenate([estimator(np.where(block[:, None] == places, other, start)) for block in blocks])
    return Logit()(swapped) - Logit()(estimator(start[None]))
