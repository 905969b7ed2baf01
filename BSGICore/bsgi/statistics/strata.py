"""The AUROC within strata, such as sites: of the positive and negative rows in one stratum, the pairs in order.

A score that only tells the strata apart gets 0.5. With one stratum it is the usual AUROC, with DeLong's variance.
"""

import math
from collections.abc import Sequence

import numpy as np

from bsgi.statistics.delong import AreaInfluence, placements
from bsgi.statistics.sample import Sample, has_both_classes

_FEWEST_COMPARED = 10  # patients of each class
_LEAST_LOSS = 0.1  # a weak signal shares less than this with many a clinical variable
_STANDARD_ERRORS = 3  # since a table may have many columns to try


def influence_within(
    labels: np.ndarray, scores: np.ndarray, strata: np.ndarray, patients: np.ndarray
) -> AreaInfluence | None:
    """`patients` are numbers from 0. A stratum needs both classes and all its scores; None if none has."""
    positive, placed, pairs = labels.astype(bool), np.zeros(len(labels)), np.zeros(len(labels))
    for rows in _members(strata):
        if has_both_classes(truth := positive[rows]) and np.isfinite(scores[rows]).all():
            placed[rows] = placements(Sample.of(truth, scores[rows]))
            pairs[rows] = np.where(truth, np.sum(~truth), np.sum(truth))
    if not (total := pairs[positive].sum()):
        return None
    value = float(placed[positive] @ pairs[positive] / total)
    influences, counts = np.zeros(patients.max() + 1), []
    for rows in (positive & (pairs > 0), ~positive & (pairs > 0)):
        counts.append(count := len(np.unique(patients[rows])))
        scale = math.sqrt(count / (count - 1)) / total if count > 1 else math.nan
        influences += scale * np.bincount(patients, (placed - value) * pairs * rows)
    return AreaInfluence(value, influences, (counts[0], counts[1]))


def mean_influence(areas: Sequence[AreaInfluence | None]) -> AreaInfluence | None:
    """The mean of areas on the same patients, such as each class's against the rest. None if one is lacking."""
    if len(known := [area for area in areas if area]) < len(areas):
        return None
    value, influences = np.mean([area.value for area in known]), np.mean([area.influences for area in known], axis=0)
    return AreaInfluence(float(value), influences, min((area.patients for area in known), key=min))


def area_if_explained(overall: AreaInfluence | None, within: AreaInfluence | None) -> float | None:
    """The area within strata, if it keeps under half of the overall area's lead over 0.5, and luck cannot be why."""
    if not (overall and within and min(within.patients) >= _FEWEST_COMPARED):
        return None
    loss, error = overall.value - within.value, np.linalg.norm(overall.influences - within.influences)
    return within.value if loss > max((overall.value - 0.5) / 2, _STANDARD_ERRORS * error, _LEAST_LOSS) else None


def aurocs_within(labels: np.ndarray, scores: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """One for each column of (rows, columns) labels and scores, from rank sums. Either may have a single column."""
    from scipy.stats import rankdata

    in_order, pairs = np.zeros((2, max(labels.shape[1], scores.shape[1])))
    for rows in _members(strata):
        positives = labels[rows].sum(axis=0, dtype=float)
        in_order += (labels[rows] * rankdata(scores[rows], axis=0)).sum(axis=0) - positives * (positives + 1) / 2
        pairs += positives * (len(rows) - positives)
    return np.divide(in_order, pairs, out=np.full(len(pairs), 0.5), where=pairs > 0)


def _members(strata: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(strata, kind="stable")
    return np.split(order, np.unique(strata[order], return_index=True)[1][1:])
