"""Comparing each of many features between the two classes."""

import math
import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.sample import Figures, Sample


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
    rows = [{"feature": name} | _compare(*class_values(sample, name, values)) for name, values in features.items()]
    for test in ("mann_whitney_p", "t_p"):
        for row, adjusted in zip(rows, holm([row[test] for row in rows]).tolist(), strict=True):
            row[f"{test}_holm"] = adjusted
    return sorted(rows, key=lambda row: np.nan_to_num(row["mann_whitney_p"], nan=2))


def class_values(sample: Sample, name: str, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A feature's value for each positive patient, and for each negative one."""
    numbers = np.asarray(values, dtype=float)
    if numbers.shape != sample.labels.shape:
        raise InputError(f"Feature {name!r} has {numbers.size} values for {len(sample.labels)} labels.")

    def means(rows: np.ndarray) -> np.ndarray:
        rows = rows & np.isfinite(numbers)
        _, first, patients, sizes = np.unique(sample.patients[rows], True, True, True)
        base = numbers[rows][first]  # the mean of equal values is then exactly that value, and ties stay ties
        return base + np.bincount(patients, numbers[rows] - base[patients], len(base)) / sizes

    return means(sample.labels), means(~sample.labels)


def _compare(positive: np.ndarray, negative: np.ndarray) -> Figures:
    from scipy import stats

    row = _summary("positive", positive) | _summary("negative", negative)
    if min(len(positive), len(negative)) < 2 or np.ptp(np.r_[positive, negative]) == 0:
        return row | dict.fromkeys(("auroc", "mann_whitney_u", "mann_whitney_p", "t", "t_p"), math.nan)
    ranks = stats.mannwhitneyu(positive, negative)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Precision loss")  # one class may well be constant
        means = stats.ttest_ind(positive, negative, equal_var=False)
    return row | {
        "auroc": float(ranks.statistic) / (len(positive) * len(negative)),
        "mann_whitney_u": float(ranks.statistic),
        "mann_whitney_p": float(ranks.pvalue),
        "t": float(means.statistic),
        "t_p": float(means.pvalue),
    }


def _summary(kind: str, values: np.ndarray) -> Figures:
    known = values if len(values) else np.array([math.nan])
    low, median, high = np.quantile(known, [0.25, 0.5, 0.75]).tolist()
    deviation = float(known.std(ddof=1)) if len(known) > 1 else math.nan
    figures = {"n": len(values), "mean": float(known.mean()), "sd": deviation, "median": median, "q1": low, "q3": high}
    return {f"{kind}_{name}": value for name, value in figures.items()}
