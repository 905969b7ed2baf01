"""Shares of rows with exact intervals, and the figures of one cut-off."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.sample import Figures, Sample


def exact_interval(successes: float, trials: float) -> tuple[float, float]:
    """The Clopper-Pearson 95% interval. With no trials it is not a number."""
    from scipy.special import betaincinv

    if not 0 <= successes <= trials:
        raise InputError(f"{successes} of {trials} is not a proportion.")
    if not trials:
        return math.nan, math.nan
    failures = trials - successes
    low = float(betaincinv(successes, failures + 1, 0.025)) if successes else 0.0
    return low, float(betaincinv(successes + 1, failures, 0.975)) if failures else 1.0


def proportion(name: str, hits: np.ndarray, patients: np.ndarray) -> Figures:
    """The share of `hits` and its exact interval, at Korn and Graubard's effective size if rows share patients."""
    from scipy.special import stdtrit

    rows = len(hits)
    if not rows:
        return {name: math.nan, f"{name}_ci95": (math.nan, math.nan)}
    share, sizes = float(hits.mean()), np.bincount(patients)
    count, effective = np.count_nonzero(sizes), float(rows)
    if count < rows:
        variance = (np.bincount(patients, hits - share) ** 2).sum() / rows**2
        if variance > 1e-20:
            allowance = (stdtrit(rows - 1, 0.975) / stdtrit(count - 1, 0.975)) ** 2
            effective = min(rows, allowance * share * (1 - share) / variance)
        else:  # nothing shows how alike a patient's rows are, so they are taken to be copies
            effective = rows**2 / float((sizes**2).sum())
    return {name: share, f"{name}_ci95": exact_interval(share * effective, effective)}


def operating_point(labels: ArrayLike, calls: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """Sensitivity, specificity, predictive values and accuracy, where `calls` says which rows were called positive."""
    sample = Sample.of(labels, calls, patients)
    if not np.isin(sample.scores, (0, 1)).all():
        raise InputError("Calls must be 1 or 0. Compare the scores with a threshold first.")
    truth, called = sample.labels, sample.scores == 1
    right = truth == called
    among = {"sensitivity": truth, "specificity": ~truth, "ppv": called, "npv": ~called, "accuracy": right | True}
    figures: Figures = {}
    for name, rows in among.items():
        figures |= proportion(name, right[rows], sample.patients[rows])
    return (
        figures
        | _balanced_accuracy(figures, sample, right)
        | {name: int(rows.sum()) for name, rows in outcomes(truth, called).items()}
        | {"commoner_class_accuracy": float(max(truth.mean(), 1 - truth.mean()))}
    )


def outcomes(labels: np.ndarray, calls: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "true_positives": labels & calls,
        "false_negatives": labels & ~calls,
        "false_positives": ~labels & calls,
        "true_negatives": ~labels & ~calls,
    }


def _balanced_accuracy(figures: Figures, sample: Sample, right: np.ndarray) -> Figures:
    """The interval is put together from those of its two parts (Zou and Donner's MOVER)."""
    parts = np.array([figures["sensitivity"], figures["specificity"]])
    reach = np.abs(np.array([figures["sensitivity_ci95"], figures["specificity_ci95"]]) - parts[:, None])
    one, other = (
        sample.by_patient((right - part) * rows)
        for part, rows in zip(parts, (sample.labels, ~sample.labels), strict=True)
    )
    correlation = one @ other / (math.sqrt((one @ one) * (other @ other)) or 1)
    below, above = np.sqrt(np.maximum((reach**2).sum(axis=0) + 2 * correlation * reach.prod(axis=0), 0)) / 2
    value = float(parts.mean())
    return {"balanced_accuracy": value, "balanced_accuracy_ci95": (float(value - below), float(value + above))}
