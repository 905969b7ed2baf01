"""Scores read as probabilities: calibration, fitted risks and decision curves."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from bsgi.errors import InputError
from bsgi.statistics.bootstrap import RESAMPLES, percentiles, resampled
from bsgi.statistics.logistic import fit_logistic
from bsgi.statistics.proportions import proportion
from bsgi.statistics.sample import Figures, Sample, linearised

_CERTAINTY = 1e-6  # 0 and 1 have no logit
THRESHOLDS = np.arange(1, 100) / 100
_BANDED = ("net_benefit", "opt_in", "opt_out", "net_avoided_per_1000")


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def require_probabilities(scores: np.ndarray) -> None:
    if not are_probabilities(scores):
        raise InputError(f"Probabilities lie from 0 to 1, and these run from {scores.min():g} to {scores.max():g}.")


def calibration(labels: ArrayLike, probabilities: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """Brier score, slope (ideally 1), intercept (ideally 0, with the slope held at 1) and the binned curve.

    The slope is NaN where the scores split the classes perfectly or are all the same.
    """
    sample = Sample.of(labels, probabilities, patients)
    require_probabilities(sample.scores)
    logits = logit(np.clip(sample.scores, _CERTAINTY, 1 - _CERTAINTY))
    ones, errors = np.ones((len(logits), 1)), (sample.scores - sample.labels) ** 2
    brier = errors.mean()
    figures = linearised("brier", brier, sample.by_patient(errors - brier) / len(errors), 0, 1)
    weights, influences = _logistic(sample, ones, logits)
    figures |= linearised("intercept", weights[0], influences[0])
    if overlap(sample.labels, logits):
        weights, influences = _logistic(sample, np.c_[ones, logits])
        figures |= linearised("slope", weights[1], influences[1])
    else:
        figures |= {"slope": math.nan, "slope_ci95": (math.nan, math.nan)}
    return figures | {"curve": _curve(sample)}


def fitted_risks(labels: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """Risks from an unpenalised logistic regression of the labels on one score."""
    sample = Sample.of(labels, scores)
    if not overlap(sample.labels, sample.scores):  # the fit tends to the share of positives at each score
        positives, negatives = sample.tallies
        return (positives / (positives + negatives))[sample.levels[1]]
    design = np.c_[np.ones(len(sample.scores)), (sample.scores - sample.scores.mean()) / sample.scores.std()]
    return expit(design @ fit_logistic(design, sample.labels)[0])


def overlap(labels: np.ndarray, scores: np.ndarray) -> bool:
    return bool(scores[labels].min() < scores[~labels].max() and scores[~labels].min() < scores[labels].max())


def _logistic(sample: Sample, design: np.ndarray, offset: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The weights of a logistic regression, and each patient's influence on them, for the sandwich variance."""
    weights, covariance = fit_logistic(design, sample.labels, offset=offset)
    residuals = sample.labels - expit(design @ weights + offset)
    return weights, covariance @ [sample.by_patient(residuals * column) for column in design.T]


def _curve(sample: Sample) -> list[Figures]:
    """Up to ten bins of equal size, each with its mean score and its share of positives."""
    bins = int(np.clip(sample.patient_count // 15, 3, 10))
    edges = sample.levels[0][::-1]
    if len(edges) > bins:
        edges = np.quantile(sample.scores, np.arange(1, bins) / bins)
    places = np.searchsorted(edges, sample.scores)
    return [
        {"predicted": float(sample.scores[rows].mean()), "rows": int(rows.sum())}
        | proportion("observed", sample.labels[rows], sample.patients[rows])
        for rows in (places == place for place in np.unique(places))
    ]


def decision_curve(
    labels: ArrayLike,
    risks: ArrayLike,
    patients: ArrayLike | None = None,
    thresholds: ArrayLike = THRESHOLDS,
    *,
    harm: float = 0.0,
    prevalence: float | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """Columns with a value for each threshold, when rows whose risk is at least the threshold get a biopsy.

    `net_benefit` is Vickers and Elkin's, less the test's `harm`. `opt_in` is that over the prevalence. `opt_out` is
    the net share of negatives spared, and `net_avoided_per_1000` the same for 1,000 rows. Each has a pointwise
    bootstrap band in NAME_ci95_low and NAME_ci95_high. `prevalence` replaces that of the sample.
    """
    sample = Sample.of(labels, risks, patients)
    require_probabilities(sample.scores)
    cuts = np.unique(np.asarray(thresholds, dtype=float))
    if not (cuts.size and cuts[0] > 0 and cuts[-1] < 1 and (prevalence is None or 0 < prevalence < 1) and harm >= 0):
        raise InputError("Thresholds and prevalence must lie between 0 and 1, and harm cannot be negative.")
    levels, size = np.searchsorted(cuts, sample.scores, "right"), len(cuts) + 1
    benefits = partial(_benefits, odds=cuts / (1 - cuts), harm=harm, prevalence=prevalence)
    found = benefits(*(np.bincount(levels[rows], minlength=size) for rows in (sample.labels, ~sample.labels)))

    def banded(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        columns = benefits(positives, negatives)
        return np.stack([columns[name] for name in _BANDED], axis=1)

    low, high = percentiles(resampled(sample, levels, size, {"": banded}, resamples, seed)[""])
    for index, name in enumerate(_BANDED):
        found |= {f"{name}_ci95_low": low[index], f"{name}_ci95_high": high[index]}
    return {"threshold": cuts} | found


def _benefits(
    positives: np.ndarray, negatives: np.ndarray, odds: np.ndarray, harm: float, prevalence: float | None
) -> dict[str, np.ndarray]:
    """The counts are of rows that reach none of the thresholds, one of them, two, and so on."""
    sick, well = (counts.sum(axis=-1, keepdims=True) for counts in (positives, negatives))
    share = sick / (sick + well) if prevalence is None else prevalence
    sensitivity = 1 - np.cumsum(positives, axis=-1)[..., :-1] / sick
    specificity = np.cumsum(negatives, axis=-1)[..., :-1] / well
    benefit = share * sensitivity - (1 - share) * (1 - specificity) * odds - harm
    everyone = share - (1 - share) * odds
    avoided = (benefit - everyone) / odds
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "net_benefit": benefit,
        "net_benefit_all": everyone,
        "opt_in": benefit / share,
        "opt_in_all": everyone / share,
        "opt_out": avoided / (1 - share),
        "opt_out_none": -everyone / odds / (1 - share),
        "net_avoided_per_1000": 1000 * avoided,
    }
