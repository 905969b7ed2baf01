"""Two measurements of the same cases: reading times, and outlines."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.sample import Figures, linearised, patient_numbers


def paired_times(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """The mean `difference` (first minus second) with paired t and Wilcoxon tests. A patient's rows are averaged."""
    from scipy import stats

    one, other = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    if one.ndim != 1 or one.shape != other.shape or not (np.isfinite(one + other) & (one >= 0) & (other >= 0)).all():
        raise InputError("Reading times must come in pairs, with none missing or negative.")
    units = patient_numbers(patients, len(one))
    one, other = (np.bincount(units, times) / np.bincount(units) for times in (one, other))
    if len(one) < 2:
        raise InputError("Comparing reading times needs two or more patients who have both.")
    gaps = one - other
    varies = np.ptp(gaps) > 1e-9 * np.abs(gaps).max()
    return {
        "patients": len(gaps),
        "means": (one.mean(), other.mean()),
        "sds": (one.std(ddof=1), other.std(ddof=1)),
        "medians": (np.median(one), np.median(other)),
        **linearised("difference", gaps.mean(), (gaps - gaps.mean()) / len(gaps)),
        "t_p": stats.ttest_rel(one, other).pvalue if varies else math.nan,
        "wilcoxon_p": stats.wilcoxon(gaps).pvalue if gaps.any() else math.nan,
    }


def dice(first: ArrayLike, second: ArrayLike) -> float:
    """The overlap of two masks on one grid, from 0 to 1. NaN if both are empty."""
    one, other = np.asarray(first, dtype=bool), np.asarray(second, dtype=bool)
    if one.shape != other.shape:
        raise InputError(f"The masks must share a grid, and their shapes are {one.shape} and {other.shape}.")
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / total) if total else math.nan


def dice_summary(values: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """The mean of Dice values with its interval, and their quartiles."""
    overlaps = np.asarray(values, dtype=float)
    pulls = np.bincount(patient_numbers(patients, len(overlaps)), overlaps - overlaps.mean()) / len(overlaps)
    quartiles = np.quantile(overlaps, [0.25, 0.5, 0.75])
    return linearised("dice", overlaps.mean(), pulls, 0, 1) | {"quartiles": quartiles, "rows": len(overlaps)}
