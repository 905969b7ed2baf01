"""The AUROC, its interval and its tests, by DeLong's method with Obuchowski's (1997) extension to clustered rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bsgi.core.intervals import Z95
from bsgi.statistics.sample import Figures, Sample

# Nearer to 0 or 1 than this many standard errors, an estimate is too skewed for a symmetric interval.
_SYMMETRIC_BEYOND = 3.5


@dataclass(frozen=True)
class Auroc:
    value: float
    ci95: tuple[float, float]
    variance: float  # NaN with fewer than two patients in a class

    @property
    def delong_ci95(self) -> tuple[float, float]:
        """The symmetric interval, which `ci95` is too unless the area is near 0 or 1."""
        low, high = np.clip(self.value + np.array([-Z95, Z95]) * math.sqrt(self.variance), 0, 1).tolist()
        return low, high


class Influence(NamedTuple):
    """An area, and how far each patient pulls it. The products of two areas' pulls add up to their covariance."""

    value: float
    pulls: np.ndarray  # NaN with fewer than two patients in a class
    patients: tuple[int, int]  # how many have a positive row, and how many a negative one


def auroc(labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Auroc:
    """The area under the empirical ROC curve. Labels are 1 and 0, and a higher score points to 1."""
    return auroc_of(Sample.of(labels, scores, patients))


def auroc_of(sample: Sample) -> Auroc:
    area = influence(sample)
    variance = float(area.pulls @ area.pulls)
    return Auroc(area.value, _interval(area.value, variance, area.patients), variance)


def compare_aurocs(
    labels: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None
) -> Figures:
    """The paired test of two scores for the same rows: `difference` (first minus second), its interval, `z` and `p`."""
    one, other = (influence(Sample.of(labels, scores, patients)) for scores in (first, second))
    gaps = one.pulls - other.pulls
    return z_test(one.value - other.value, float(gaps @ gaps)) | {"covariance": float(one.pulls @ other.pulls)}


def compare_subsets(labels: np.ndarray, first: np.ndarray, second: np.ndarray, patients: np.ndarray) -> Figures:
    """The test of two scores that are NaN on different rows. It is the unpaired test unless they share patients."""
    difference, gaps = 0.0, np.zeros(patients.max() + 1)
    for sign, scores in ((1, first), (-1, second)):
        rows = np.isfinite(scores)
        area = influence(Sample.of(labels[rows], scores[rows], patients[rows]))
        difference += sign * area.value
        gaps[np.unique(patients[rows])] += sign * area.pulls
    return z_test(difference, float(gaps @ gaps))


def compare_unpaired_aurocs(first: Auroc, second: Auroc) -> Figures:
    """The test of two areas from different patients."""
    return z_test(first.value - second.value, first.variance + second.variance)


def z_test(difference: float, variance: float) -> Figures:
    error = math.sqrt(variance)
    # With no spread, equal things are equal, and nothing can be said of unequal ones.
    z = difference / error if error > 1e-12 else 0.0 if error >= 0 and abs(difference) < 1e-12 else math.nan
    margin = math.nan if math.isnan(z) else Z95 * error
    return {
        "difference": difference,
        "difference_ci95": (difference - margin, difference + margin),
        "se": error,
        "z": z,
        "p": math.erfc(abs(z) / math.sqrt(2)),
    }


def placements(sample: Sample) -> np.ndarray:
    """For each row, the share of the other class that it is rightly ordered against. A tie counts half."""
    positives, negatives = sample.tallies
    places = sample.levels[1]
    negatives_below = 1 - (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    positives_above = (np.cumsum(positives) - positives / 2) / positives.sum()
    return np.where(sample.labels, negatives_below[places], positives_above[places])


def influence(sample: Sample) -> Influence:
    placed = placements(sample)
    value = float(placed[sample.labels].mean())
    pulls, patients = np.zeros(sample.patient_count), []
    for rows in (sample.labels, ~sample.labels):
        count = int(np.count_nonzero(sample.by_patient(rows)))
        scale = math.sqrt(count / (count - 1)) / rows.sum() if count > 1 else math.nan
        pulls += scale * sample.by_patient((placed - value) * rows)
        patients.append(count)
    return Influence(value, pulls, (patients[0], patients[1]))


def _interval(value: float, variance: float, patients: tuple[int, int]) -> tuple[float, float]:
    if not variance > 1e-20:
        return _score_bound(value, 0, patients), _score_bound(value, 1, patients)
    error = math.sqrt(variance)
    if min(value, 1 - value) > _SYMMETRIC_BEYOND * error:
        return value - Z95 * error, value + Z95 * error
    odds, spread = value / (1 - value), math.exp(Z95 * error / (value * (1 - value)))
    return odds / (odds + spread), odds / (odds + 1 / spread)


def _score_bound(value: float, end: float, patients: tuple[int, int]) -> float:
    """Newcombe's (2006) score bound, which needs no spread in the data: a perfect AUROC is not a certain one."""
    from scipy.optimize import brentq

    def excess(area: float) -> float:
        shape = 1 + (sum(patients) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        return (area - value) ** 2 - Z95**2 * area * (1 - area) * shape / math.prod(patients)

    return end if abs(value - end) < 1e-9 else float(brentq(excess, value + (end - value) * 1e-9, end))
