"""From scores that were held out to the thresholds of BI-RADS 4 and 5."""

import math

import numpy as np

from bsgi.learning.thresholds import Thresholds

SENSITIVITY = 0.98  # BI-RADS 3 may take at most 2% of the cancers
SPECIFICITY = 0.98  # and BI-RADS 5 at most 2% of the benign masses
QUALIFIED_MAJORITY = 0.8  # of benign votes, which BI-RADS 3 must exceed
CATEGORIES = {"3": "probably benign", "4": "suspicious", "5": "highly suggestive of malignancy"}
_ROUNDING = 1e-9


def birads_thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    """Where the classes do not overlap, category 4 is the gap between them: no training case vouches for it."""
    edges = sorted((sensitive_threshold(scores[labels == 1]), _specific_threshold(scores[labels == 0])))
    return Thresholds(edges[0], tuple(edges))


def vote_thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    """Exactly 80% of benign votes is no BI-RADS 3, and a unanimous vote for malignant is always a 5."""
    fourth = 1 - QUALIFIED_MAJORITY - _ROUNDING
    fifth = float(np.clip(_specific_threshold(scores[labels == 0]), 0.5, 1 - _ROUNDING))
    return Thresholds(fourth, (fourth, fifth))


def sensitive_threshold(cancer_scores: np.ndarray) -> float:
    """Halfway between the lowest cancer that must be kept and the one below it (zero, if there is none)."""
    cancers = np.sort(np.append(cancer_scores, 0))
    missed = _allowed(len(cancers) - 1, SENSITIVITY)
    return float(cancers[missed : missed + 2].mean())


def _specific_threshold(benign_scores: np.ndarray) -> float:
    return float(np.sort(benign_scores)[::-1][_allowed(len(benign_scores), SPECIFICITY)]) + _ROUNDING


def _allowed(count: int, share: float) -> int:
    return math.floor(count * (1 - share) + _ROUNDING)
