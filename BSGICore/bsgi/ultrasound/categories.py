"""From scores to BI-RADS 3, 4 and 5."""

import math
from typing import NamedTuple

import numpy as np

SENSITIVITY = 0.98  # BI-RADS 3 may take at most 2% of the cancers
SPECIFICITY = 0.98  # and BI-RADS 5 at most 2% of the benign masses
CATEGORIES = {"3": "probably benign", "4": "suspicious", "5": "highly suggestive of malignancy"}


class Thresholds(NamedTuple):
    """The lowest score of each category."""

    category_4: float
    category_5: float

    def categories(self, scores: np.ndarray) -> np.ndarray:
        return 3 + np.searchsorted(self, scores, side="right")


def sensitive_threshold(cancer_scores: np.ndarray) -> float:
    """Halfway between the lowest cancer that must be kept and the one below it (zero, if there is none)."""
    cancers = np.sort(np.append(cancer_scores, 0))
    missed = _allowed(len(cancers) - 1, SENSITIVITY)
    return float(cancers[missed : missed + 2].mean())


def choose_thresholds(scores: np.ndarray, labels: np.ndarray, category_4: float | None = None) -> Thresholds:
    """From scores that were held out. For votes the first threshold is given, and a unanimous vote is always a 5.

    Where the classes do not overlap, category 4 is the gap between them: no training case vouches for it.
    """
    benign = np.sort(scores[labels == 0])[::-1]
    specific = float(np.nextafter(benign[_allowed(len(benign), SPECIFICITY)], np.inf))
    if category_4 is not None:
        return Thresholds(category_4, min(max(specific, 0.5), 1 - 1e-9))
    return Thresholds(*sorted((sensitive_threshold(scores[labels == 1]), specific)))


def _allowed(count: int, share: float) -> int:
    return math.floor(count * (1 - share) + 1e-9)
