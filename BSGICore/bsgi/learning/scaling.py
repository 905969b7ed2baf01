"""Summaries of (rows, features) that a model may keep: its scale, its range, and points that stand in for the rows.

A saved model is shared, so nothing here returns a value that is one patient's.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from bsgi.learning.folds import patient_codes
from bsgi.models.estimators import Chain, Fill, Scale, SoftClip, Step
from bsgi.models.model import digest

CLIP_AT_SD = 3.0
IQR_IN_SD = 1.349
FEWEST_POOLED = 5  # patients behind a number that is saved
_POOLED_SHARE = 0.2  # of the rows, around a quantile


def quantiles(x: np.ndarray, levels: list[float]) -> np.ndarray:
    """(levels, columns) means of the fifth of the finite values around each quantile; zero where there are none."""
    ordered, count = np.sort(np.where(np.isfinite(x), x, np.nan), axis=0), np.isfinite(x).sum(axis=0)
    width = np.minimum(np.maximum(np.rint(_POOLED_SHARE * count), FEWEST_POOLED), count).astype(int)
    first = np.rint(np.outer(levels, count) - width / 2).clip(0, count - width).astype(int)
    ranks = np.arange(len(x))[:, None]
    return np.array([ordered.sum(axis=0, where=(ranks >= at) & (ranks < at + width)) for at in first]) / width.clip(
        min=1
    )


def likely_range(x: np.ndarray, patients: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each column's lowest and highest value would be expected, without using either.

    The most extreme patient is passed over. The next few are averaged, and carried outwards as a normal tail would be.
    """
    codes, centre = patient_codes(patients), quantiles(x, [0.5])[0]
    count = int(codes.max()) + 1
    pooled = int(np.clip(count // FEWEST_POOLED, 2, FEWEST_POOLED))
    depths = [NormalDist().inv_cdf(1 - (rank + 0.625) / (max(count, 8) + 0.25)) for rank in range(pooled + 1)]  # Blom's
    ends = []
    for sign in (-1, 1):
        reach = np.zeros((max(count, pooled + 1), x.shape[1]))
        np.maximum.at(reach, codes, np.where(np.isfinite(x), sign * (x - centre), 0))
        runners_up = np.sort(reach, axis=0)[-pooled - 1 : -1].mean(axis=0)
        ends.append(centre + sign * runners_up * depths[0] / np.mean(depths[1:]))
    return ends[0], ends[1]


def stand_ins(x: np.ndarray, count: int) -> np.ndarray:
    """`count` random points with the mean and the spread of finite, scaled rows.

    The seed comes from the rows, so the draw can be repeated with them, and cannot be undone without them.
    """
    centred = x - (mean := x.mean(axis=0))
    lengths = np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-12)
    centred *= np.minimum(1, 1.5 * np.median(lengths) / lengths)  # so that no direction is one outlier's
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    if len(x) < 1.5 * x.shape[1]:  # with so few rows, the lesser directions would each be a patient's own
        spreads, axes = (each[: max(len(x) // FEWEST_POOLED, 1)] for each in (spreads, axes))
    rng = np.random.default_rng(digest(np.rint(100 * np.sort(x, axis=0)).astype("<i8").tobytes()))
    return mean + rng.normal(size=(count, x.shape[1])) @ axes.T * (spreads / np.sqrt(len(x))) @ axes


def fit_scaler(x: np.ndarray) -> Step:
    """Fills gaps with the median, scales by the quartiles and limits outliers, of which radiomics has many."""
    low, median, high = quantiles(x, [0.25, 0.5, 0.75])
    fill = Fill(median)
    spread = np.where(high - low > 1e-9 * np.abs(median), (high - low) / IQR_IN_SD, (fill(x) - median).std(axis=0))
    return Chain((fill, Scale(median, np.where(spread > 1e-9 * np.abs(median), spread, 1)), SoftClip(CLIP_AT_SD)))


def fit_standardiser(x: np.ndarray) -> Step:
    """Fills gaps with the median, and scales each column to unit standard deviation around it."""
    fill = Fill(quantiles(x, [0.5])[0])
    spread = fill(x).std(axis=0)
    return Chain((fill, Scale(fill.values, np.where(spread > 1e-9, spread, 1))))
