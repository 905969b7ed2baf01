"""Which features drove a prediction."""

import numpy as np

from bsgi.classifiers.estimators import Step

_ROWS_AT_ONCE = 256


def contributions(estimator: Step, values: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """How far each feature moves one case's log-odds, for an estimator that gives probabilities.

    It is the mean of two changes: putting that feature alone back to its typical value, and giving that feature alone
    to an otherwise typical case. For an additive model both are exact, and sum to the case's distance from typical.
    """
    return (_changes(estimator, typical, values) - _changes(estimator, values, typical)) / 2


def _changes(estimator: Step, start: np.ndarray, other: np.ndarray) -> np.ndarray:
    places = np.arange(len(start))
    blocks = np.array_split(places, -(-len(places) // _ROWS_AT_ONCE))
    swapped = np.concatenate([estimator(np.where(block[:, None] == places, other, start)) for block in blocks])
    return _log_odds(swapped) - _log_odds(estimator(start[None]))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    bounded = probabilities.clip(1e-15, 1 - 1e-15)
    return np.log(bounded) - np.log1p(-bounded)
