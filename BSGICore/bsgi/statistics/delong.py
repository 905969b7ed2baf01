"""The AUROC, its interval and its tests, overall and in subgroups.

The variance is DeLong's, with Obuchowski's (1997) extension to clustered rows.
"""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bsgi.core.intervals import Z95
from bsgi.errors import InputError
from bsgi.statistics.comparisons import holm
from bsgi.statistics.sample import Figures, Sample, has_both_classes

# Nearer to 0 or 1 than this many standard errors, an estimate is too skewed for a symmetric interval.
_SYMMETRIC_BEYOND = 3.5
MAX_SUBGROUPS = 60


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


class AreaInfluence(NamedTuple):
    """An area, and each patient's influence on it. The dot product of two areas' influences is their covariance."""

    value: float
    influences: np.ndarray  # NaN with fewer than two patients in a class
    patients: tuple[int, int]  # how many have a positive row, and how many a negative one


def auroc(labels: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Auroc:
    """The area under the empirical ROC curve. Labels are 1 and 0, and a higher score points to 1."""
    return auroc_of(Sample.of(labels, scores, patients))


def auroc_of(sample: Sample) -> Auroc:
    return auroc_from(influence(sample))


def auroc_from(area: AreaInfluence) -> Auroc:
    variance = float(area.influences @ area.influences)
    return Auroc(area.value, _interval(area.value, variance, area.patients), variance)


def compare_aurocs(
    labels: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None
) -> Figures:
    """The paired test of two scores for the same rows: `difference` (first minus second), its interval, `z` and `p`."""
    one, other = (influence(Sample.of(labels, scores, patients)) for scores in (first, second))
    gaps = one.influences - other.influences
    return z_test(one.value - other.value, float(gaps @ gaps)) | {
        "covariance": float(one.influences @ other.influences)
    }


def compare_subsets(labels: np.ndarray, first: np.ndarray, second: np.ndarray, patients: np.ndarray) -> Figures:
    """The test of two scores that are NaN on different rows. It is the unpaired test unless they share patients."""
    difference, gaps = 0.0, np.zeros(patients.max() + 1)
    for sign, scores in ((1, first), (-1, second)):
        rows = np.isfinite(scores)
        area = influence(Sample.of(labels[rows], scores[rows], patients[rows]))
        difference += sign * area.value
        gaps[np.unique(patients[rows])] += sign * area.influences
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


def influence(sample: Sample) -> AreaInfluence:
    placed = placements(sample)
    value = float(placed[sample.labels].mean())
    influences, patients = np.zeros(sample.patient_count), []
    for rows in (sample.labels, ~sample.labels):
        count = int(np.count_nonzero(sample.by_patient(rows)))
        scale = math.sqrt(count / (count - 1)) / rows.sum() if count > 1 else math.nan
        influences += scale * sample.by_patient((placed - value) * rows)
        patients.append(count)
    return AreaInfluence(value, influences, (patients[0], patients[1]))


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


def subgroup_aurocs(
    labels: ArrayLike, scores: ArrayLike, groups: ArrayLike, patients: ArrayLike | None = None
) -> list[Figures]:
    """Each group's AUROC, and the test of it against all other rows. A group with one class has counts only."""
    sample, names = Sample.of(labels, scores, patients), np.asarray(groups).astype(str)
    if names.shape != sample.labels.shape:
        raise InputError(f"Give one group for each of the {len(sample.labels)} rows, not {names.size}.")
    if len(distinct := np.unique(names).tolist()) > MAX_SUBGROUPS:
        raise InputError(f"There are {len(distinct):,} subgroups, and the limit is {MAX_SUBGROUPS}. Merge some.")
    found = []
    for name in sorted(distinct, key=natural_order):
        rows = names == name
        truth = sample.labels[rows]
        row: Figures = {"group": name, "rows": len(truth), "positives": int(truth.sum())}
        row |= {"auroc": np.nan, "auroc_ci95": (np.nan, np.nan), "p": np.nan}
        if has_both_classes(truth):
            area = auroc_of(Sample.of(truth, sample.scores[rows], sample.patients[rows]))
            row |= {"auroc": area.value, "auroc_ci95": area.ci95}
            if has_both_classes(sample.labels[~rows]):
                inside, outside = (np.where(part, sample.scores, np.nan) for part in (rows, ~rows))
                row |= compare_subsets(sample.labels, inside, outside, sample.patients)
        found.append(row)
    p_values = np.array([row["p"] for row in found])
    adjusted = p_values if len(found) == 2 else holm(p_values)  # two groups make one test
    return [row | {"p_holm": p} for row, p in zip(found, adjusted.tolist(), strict=True)]


def natural_order(name: str) -> list[str | float]:
    """Puts `reader 2` before `reader 10`."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", name.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
