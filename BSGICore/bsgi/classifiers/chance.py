"""The permutation test, and what it tells about the width of a cross-validated interval."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

from bsgi.classifiers.validation import HeldOut

ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class Chance:
    aurocs: np.ndarray  # one for each permutation
    p: float
    widening: float

    def widen(self, value: float, bounds: tuple[float, float]) -> tuple[float, float]:
        """Stretch the interval of a share about its value, on the logit scale so that it stays within 0 and 1."""
        if not 0 < value < 1:
            return bounds
        low, high = expit(logit(value) + self.widening * (logit(bounds) - logit(value))).tolist()
        return low, high

    def beaten_by(self, auroc_bounds: tuple[float, float]) -> bool:
        return bool(self.p <= ALPHA and auroc_bounds[0] > 0.5)


def chance_of(labels: np.ndarray, held_out: HeldOut) -> Chance:
    """`labels` are those of the held-out rows.

    The usual intervals take scores as fixed, but each patient's label helped to score the others, so a cross-validated
    AUROC varies more than they allow. How much more is seen under the permutations: with and without fitting again.
    """
    observed = _aurocs(labels[:, None], held_out.scores[:, None])[0]
    refitted = _aurocs(held_out.permuted_labels, held_out.permuted_scores)
    fixed = _aurocs(held_out.permuted_labels, held_out.scores[:, None])
    p = (1 + np.sum(refitted >= observed - 1e-12)) / (1 + len(refitted))
    return Chance(refitted, float(p), max(float(refitted.std() / fixed.std()), 1.0) if fixed.std() else 1.0)


def _aurocs(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The AUROC of each column, from its rank sum."""
    positives = labels.sum(axis=0, dtype=float)
    rank_sums = (labels * rankdata(scores, axis=0)).sum(axis=0)
    return (rank_sums - positives * (positives + 1) / 2) / (positives * (len(labels) - positives))
