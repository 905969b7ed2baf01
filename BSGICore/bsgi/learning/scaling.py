"""Filling gaps and bringing features to one scale, as steps that are fitted on (rows, features)."""

import numpy as np

from bsgi.models.estimators import Chain, Fill, Scale, SoftClip, Step

CLIP_AT_SD = 3.0
IQR_IN_SD = 1.349


def quantiles(x: np.ndarray, levels: list[float]) -> np.ndarray:
    """(levels, columns) quantiles of the finite values; zero for a column that has none."""
    finite = np.isfinite(x)
    ordered = np.sort(np.where(finite, x, np.inf), axis=0)
    ordered[np.isinf(ordered)] = 0
    # NumPy's nanquantile loops over the columns in Python.
    place = np.outer(levels, (finite.sum(axis=0) - 1).clip(min=0))
    low, high = (np.take_along_axis(ordered, edge(place).astype(int), axis=0) for edge in (np.floor, np.ceil))
    return low + (high - low) * (place % 1)


def fit_scaler(x: np.ndarray) -> Step:
    """Fills gaps with the median, scales by the quartiles and tames outliers, of which radiomics has many."""
    low, median, high = quantiles(x, [0.25, 0.5, 0.75])
    fill = Fill(median)
    spread = np.where(high > low, (high - low) / IQR_IN_SD, (fill(x) - median).std(axis=0))
    return Chain((fill, Scale(median, np.where(spread > 0, spread, 1)), SoftClip(CLIP_AT_SD)))


def fit_standardiser(x: np.ndarray) -> Step:
    """Fills gaps with the median, and scales each column to unit standard deviation around it."""
    fill = Fill(quantiles(x, [0.5])[0])
    spread = fill(x).std(axis=0)
    return Chain((fill, Scale(fill.values, np.where(spread > 1e-9, spread, 1))))
