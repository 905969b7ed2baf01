"""Compare measurements: features between the classes, and reading times or outlines of the same cases."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.sample import Figures, Sample, linearised, patient_numbers, pool

_MOST_EXACT = 8  # in the smaller class, up to which SciPy's rank test is exact
_MANY = 200


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's adjusted p-values. NaN stays NaN and is not counted as a test."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def compare_features(
    labels: ArrayLike, features: Mapping[str, ArrayLike], patients: ArrayLike | None = None
) -> list[Figures]:
    """A row for each feature, the most telling first: summaries, Welch's t-test, Mann-Whitney, and Holm's adjustment.

    NaN is a missing value. A patient's rows of one class count as one value, their mean.
    """
    sample = Sample.of(labels, labels, patients)
    values = {name: _class_values(sample, name, column) for name, column in features.items()}
    # SciPy tests many features in the time of one. Whether there are ties decides if its rank test is exact.
    batches = defaultdict(list)
    for name, (positive, negative) in values.items():
        distinct = len(np.unique(np.concatenate([positive, negative])))
        batches[len(positive), len(negative), distinct > 1, distinct < len(positive) + len(negative)].append(name)
    rows_by_name: dict[str, Figures] = {name: {"feature": name} for name in features}
    for names in batches.values():
        columns = _compare(*map(np.array, zip(*(values[name] for name in names), strict=True)))
        for key, column in columns.items():
            for name, value in zip(names, np.broadcast_to(column, len(names)).tolist(), strict=True):
                rows_by_name[name][key] = value
    rows = list(rows_by_name.values())
    for test in ("mann_whitney_p", "t_p"):
        for row, adjusted in zip(rows, holm([row[test] for row in rows]).tolist(), strict=True):
            row[f"{test}_holm"] = adjusted
    return sorted(rows, key=lambda row: np.nan_to_num(row["mann_whitney_p"], nan=2))


def _class_values(sample: Sample, name: str, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A feature's value for each positive patient, and for each negative one."""
    numbers = np.asarray(values, dtype=float)
    if numbers.shape != sample.labels.shape:
        raise InputError(f"Feature {name!r} has {numbers.size} values for {len(sample.labels)} labels.")
    known = np.isfinite(numbers)
    positive, negative = (
        pool(numbers[rows], sample.patients[rows]) for rows in (known & sample.labels, known & ~sample.labels)
    )
    return positive, negative


def _compare(positive: np.ndarray, negative: np.ndarray) -> Figures:
    """Both are (features, patients). Either every feature varies, or none does."""
    from scipy import stats

    summaries = _summary("positive", positive) | _summary("negative", negative)
    if min(positive.shape[1], negative.shape[1]) < 2 or np.ptp(np.r_[positive[0], negative[0]]) == 0:
        return summaries | dict.fromkeys(("auroc", "mann_whitney_u", "mann_whitney_p", "t", "t_p"), math.nan)
    u, p = _mann_whitney(positive, negative)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # one class may well be constant
        means = stats.ttest_ind(positive, negative, axis=1, equal_var=False)
    return summaries | {
        "auroc": u / (positive.shape[1] * negative.shape[1]),
        "mann_whitney_u": u,
        "mann_whitney_p": p,
        "t": means.statistic,
        "t_p": means.pvalue,
    }


def _mann_whitney(positive: np.ndarray, negative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """SciPy's U and p. Its exact test of a few against many takes quadratic time, so that case is counted here."""
    from scipy import stats

    few, many = sorted((positive.shape[1], negative.shape[1]))
    if few > _MOST_EXACT or many < _MANY or len(np.union1d(positive[0], negative[0])) < few + many:
        return stats.mannwhitneyu(positive, negative, axis=1)
    u = stats.mannwhitneyu(positive, negative, axis=1, method="asymptotic").statistic
    # The orders that give each U are the coefficients of the product of (1 - q^(many + k)) / (1 - q^k), k = 1 to few.
    orders = np.r_[1.0, np.zeros(few * many // 2)]
    for k in range(1, few + 1):
        orders[many + k :] -= orders[: -(many + k)].copy()
        for start in range(k):
            orders[start::k] = orders[start::k].cumsum()
    tail = orders.cumsum() / float(math.comb(few + many, few))
    return u, np.minimum(2 * tail[np.minimum(u, few * many - u).astype(int)], 1)


def _summary(kind: str, values: np.ndarray) -> Figures:
    count = values.shape[1]
    known = values if count else np.full((1, 1), math.nan)
    low, median, high = np.quantile(known, [0.25, 0.5, 0.75], axis=1)
    deviation = known.std(axis=1, ddof=1) if count > 1 else math.nan
    figures = {"n": count, "mean": known.mean(axis=1), "sd": deviation, "median": median, "q1": low, "q3": high}
    return {f"{kind}_{name}": value for name, value in figures.items()}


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
    influences = np.bincount(patient_numbers(patients, len(overlaps)), overlaps - overlaps.mean()) / len(overlaps)
    quartiles = np.quantile(overlaps, [0.25, 0.5, 0.75])
    return linearised("dice", overlaps.mean(), influences, 0, 1) | {"quartiles": quartiles, "rows": len(overlaps)}
