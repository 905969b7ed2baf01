"""From scores that were held out to the thresholds of BI-RADS 4 and 5."""

import math

import numpy as np
from scipy.special import expit, logit

from bsgi.learning.thresholds import Thresholds

SENSITIVITY = 0.98  # BI-RADS 3 may take at most 2% of the cancers
SPECIFICITY = 0.98  # and BI-RADS 5 at most 2% of the benign masses
MOST_MALIGNANT_IN_3, LEAST_MALIGNANT_IN_5 = 0.02, 0.95  # as the ACR defines the categories
MARGIN = math.log(2)  # log-odds by which both cuts move outwards, since scores drift at another hospital
QUALIFIED_MAJORITY = 0.8  # of benign votes, which BI-RADS 3 must exceed
CATEGORIES = {"3": "probably benign", "4": "suspicious", "5": "highly suggestive of malignancy"}
_ROUNDING = 1e-9


def birads_thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    """Where the classes do not overlap, category 4 is the gap between them: no training case lies there."""
    fourth = min(sensitive_threshold(scores[labels == 1]), _edge(scores, labels, MOST_MALIGNANT_IN_3))
    fifth = max(_specific_threshold(scores[labels == 0]), 1 - _edge(1 - scores, 1 - labels, 1 - LEAST_MALIGNANT_IN_5))
    edges = expit(np.add(logit(np.clip(sorted((fourth, fifth)), 0, 1)), (-MARGIN, MARGIN))).tolist()
    return Thresholds(edges[0], tuple(edges))


def _edge(scores: np.ndarray, labels: np.ndarray, share: float) -> float:
    """The highest score under which at most this share of the masses is positive, to the nearest mass."""
    order = np.lexsort((-labels, scores))
    is_pure = np.cumsum(labels[order]) < share * np.arange(1, len(order) + 1) + 0.5
    return float(np.append(scores[order], 1)[np.flatnonzero(is_pure).max(initial=-1) + 1])


def vote_thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    """Exactly 80% of benign votes is no BI-RADS 3, and a unanimous vote for malignant is always a 5."""
    fourth = 1 - QUALIFIED_MAJORITY - _ROUNDING
    fifth = float(np.clip(_specific_threshold(scores[labels == 0]), 0.5, 1 - _ROUNDING))
    return Thresholds(fourth, (fourth, fifth))


def sensitive_threshold(cancer_scores: np.ndarray) -> float:
    return float(np.quantile(cancer_scores, 1 - SENSITIVITY))


def _specific_threshold(benign_scores: np.ndarray) -> float:
    return float(np.sort(benign_scores)[::-1][_allowed(len(benign_scores), SPECIFICITY)]) + _ROUNDING


def _allowed(count: int, share: float) -> int:
    return math.floor(count * (1 - share) + _ROUNDING)
