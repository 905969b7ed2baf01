"""ComBat (Johnson, Li and Rabinovic, 2007): each site's shift and scale of each feature, shrunk by empirical Bayes.

The published packages keep no estimates that a model could save as data, and take neither gaps nor a further site.
"""

from collections.abc import Sequence

import numpy as np

from bsgi.learning.scaling import FEWEST_POOLED

_FEWEST_FOR_PRIORS = 5  # features
_MOST_STEPS, _CONVERGED = 100, 1e-6


def pooled_moments(sites: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean, and its standard deviation within the sites' (rows, features). NaN where none has it."""
    counts, means, squares = np.moveaxis(np.array([_moments(x) for x in sites]), 1, 0)
    total = np.where(counts.any(axis=0), counts.sum(axis=0), np.nan)
    mean, spread = (counts * means).sum(axis=0) / total, np.sqrt(squares.sum(axis=0) / total)
    return mean, np.where(spread <= 1e-9 * np.abs(mean), 0, spread)


def correction(x: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain and the shift that bring one site's (rows, features) to the pooled moments.

    A feature that varies only between sites becomes a constant.
    """
    varies = spread > 0
    location, variance = _site_effects(*_moments((x[:, varies] - mean[varies]) / spread[varies]))
    gain, shift = np.where(spread == 0, 0.0, 1.0), np.where(spread == 0, mean, 0.0)
    gain[varies] = 1 / np.sqrt(variance)
    shift[varies] = mean[varies] - gain[varies] * (mean[varies] + location * spread[varies])
    return gain, shift


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's count, mean and sum of squared deviations. A column with very few values counts as empty."""
    known = np.isfinite(x)
    known &= known.sum(axis=0) >= FEWEST_POOLED
    count = known.sum(axis=0)
    mean = np.where(known, x, 0).sum(axis=0) / count.clip(min=1)
    return count, mean, (np.where(known, x - mean, 0) ** 2).sum(axis=0)


def _site_effects(count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of standardised features. The priors are a normal and an inverse gamma, with moments taken over the features."""
    known, variance = squares > 1e-12, squares / (count - 1).clip(min=1)
    if known.sum() < _FEWEST_FOR_PRIORS:
        return mean, np.where(known, variance, 1)
    centre, spread = mean[known].mean(), mean[known].var(ddof=1)
    typical = variance[known].mean()
    shape = 2 + typical**2 / max(variance[known].var(ddof=1), 1e-12)
    variance = np.where(known, variance, typical)
    for _ in range(_MOST_STEPS):
        location = (spread * count * mean + variance * centre) / (spread * count + variance)
        residual = squares + count * (mean - location) ** 2
        before, variance = variance, (residual / 2 + typical * (shape - 1)) / (count / 2 + shape - 1)
        if np.abs(variance / before - 1).max() < _CONVERGED:
            break
    return location, variance
