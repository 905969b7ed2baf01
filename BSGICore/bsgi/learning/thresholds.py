"""From scores that a model had not seen to a calibration curve and thresholds."""

from typing import NamedTuple

import numpy as np

from bsgi.models.estimators import Sigmoid

MIN_SLOPE = 0.01
_SLOPE_PRECISION = 0.25
_LOW_POSITIVES, _HIGH_NEGATIVES = 0.05, 0.01


class Thresholds(NamedTuple):
    """The lowest score that is called positive, and the lowest of each category but the first."""

    cut_off: float
    edges: tuple[float, ...]


def fit_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Sigmoid:
    """Platt's curve from held-out scores to probabilities. It always rises, and its slope stays finite."""
    from bsgi.statistics.logistic import fit_logistic

    spread = float(scores.std()) or 1.0
    design = np.column_stack([scores / spread, np.ones(len(scores))])
    (slope, offset), _ = fit_logistic(design, labels, weights, penalty=np.array([_SLOPE_PRECISION, 0]))
    if slope < MIN_SLOPE:
        slope, ((offset,), _) = MIN_SLOPE, fit_logistic(design[:, 1:], labels, weights, MIN_SLOPE * design[:, 0])
    return Sigmoid(float(slope) / spread, float(offset))


def at_prevalence(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    """Positive above the share of positives in training, which favours balanced accuracy over accuracy."""
    share = float(np.average(labels, weights=weights))
    return Thresholds(share, (share,))


def at_youden(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    from bsgi.statistics.curves import youden_threshold
    from bsgi.statistics.sample import Sample

    cut_off = float(youden_threshold(Sample.of(labels, scores)))
    return Thresholds(cut_off, (cut_off,))


def three_bands(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
    """95% of positives lie above the low band, 99% of negatives below the high one, and Youden's cut-off between."""
    cut_off = at_youden(scores, labels, weights).cut_off
    edges = (
        np.quantile(scores[labels == 1], _LOW_POSITIVES),
        np.quantile(scores[labels == 0], 1 - _HIGH_NEGATIVES),
        cut_off,
    )
    return Thresholds(cut_off, (float(min(edges)), float(max(edges))))
