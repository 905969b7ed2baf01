"""Everything that is reported about one score. `bsgi evaluate` and every training report get it from here."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit

from bsgi.core.files import plain
from bsgi.statistics import curves
from bsgi.statistics.bootstrap import RESAMPLES, Statistic, area_draws, percentiles
from bsgi.statistics.delong import auroc_of
from bsgi.statistics.probabilities import are_probabilities, calibration
from bsgi.statistics.proportions import operating_point, outcomes
from bsgi.statistics.sample import Figures, Sample

FOCI = ("sensitivity", "specificity")


@dataclass(frozen=True, eq=False)
class Validation:
    sample: Sample
    calls: np.ndarray
    metrics: Figures  # ready for JSON: what cannot be computed is None


def validate(
    labels: ArrayLike,
    scores: ArrayLike,
    patients: ArrayLike | None = None,
    threshold: float | None = 0.5,
    *,
    calls: ArrayLike | None = None,
    partial_above: float = 0.9,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Validation:
    """Discrimination, the figures of one cut-off and, for scores from 0 to 1, calibration.

    A row is called positive if its score is at least `threshold`; with None, that is the cut-off of Youden's index.
    `calls` replaces the threshold, as when each fold had its own.
    """
    sample = Sample.of(labels, scores, patients)
    youden = curves.youden_threshold(sample)
    at_youden = operating_point(sample.labels, sample.scores >= youden, sample.patients)
    cutoff: Figures = {"threshold": None, "threshold_rule": "calls"}
    if calls is None:
        cutoff = {"threshold": youden, "threshold_rule": "youden"}
        if threshold is not None:
            cutoff = {"threshold": threshold, "threshold_rule": "fixed"}
        calls = sample.scores >= cutoff["threshold"]
    metrics = _areas(sample, partial_above, resamples, seed) | sample.counts() | cutoff
    metrics |= operating_point(sample.labels, calls, sample.patients)
    metrics["youden"] = {"threshold": youden} | {focus: at_youden[focus] for focus in FOCI}
    called = np.asarray(calls, dtype=bool)
    metrics["score_quartiles"] = {
        name: np.quantile(sample.scores[rows], [0.25, 0.5, 0.75]) if rows.any() else None
        for name, rows in outcomes(sample.labels, called).items()
    }
    if are_probabilities(sample.scores):
        found = calibration(sample.labels, sample.scores, sample.patients)
        metrics |= {name if "brier" in name else f"calibration_{name}": value for name, value in found.items()}
    return Validation(sample, called, plain(metrics))


def _areas(sample: Sample, above: float, resamples: int, seed: int) -> Figures:
    area = auroc_of(sample)
    partials: dict[str, Statistic] = {
        f"pauc_{focus}": partial(curves.partial_area, focus=focus, above=above) for focus in FOCI
    }
    draws = area_draws(sample, {"auroc": curves.roc_area, "auprc": curves.average_precision}, resamples, seed)
    draws |= area_draws(sample, partials, resamples, seed, bayesian=True)
    precision, counts = float(curves.average_precision(*sample.tallies)), sample.counts()
    fewest = min(counts["positive_patients"], counts["negative_patients"])
    figures: Figures = {
        "auroc": area.value,
        "auroc_ci95": area.ci95,
        "auroc_variance": area.variance,
        "auroc_delong_ci95": area.delong_ci95,
        "auroc_bootstrap_ci95": _percentile_interval(draws["auroc"]),
        "auprc": precision,
        "auprc_ci95": _logit_interval(precision, draws["auprc"], fewest),
    }
    for name, statistic in partials.items():
        value, (low, high) = float(statistic(*sample.tallies)), percentiles(draws[name])
        bounds = (min(low, value), max(high, value))  # at the ends of the scale, the prior pulls only one way
        figures |= {name: value, f"{name}_ci95": bounds, f"{name}_standardised": curves.standardised(value, above)}
        figures[f"{name}_standardised_ci95"] = [curves.standardised(bound, above) for bound in bounds]
    return figures | {"pauc_above": above, "resamples": resamples, "seed": seed}


def _percentile_interval(draws: np.ndarray) -> np.ndarray:
    """Where every resample agrees, as with a perfect score, the bootstrap has measured nothing."""
    bounds = percentiles(draws)
    return bounds if np.ptp(bounds) > 1e-12 else np.full(2, np.nan)


def _logit_interval(share: float, draws: np.ndarray, patients: int) -> np.ndarray:
    """From the bootstrap's standard error. Percentiles of the precision-recall area cover too seldom."""
    bounds = _percentile_interval(draws)
    if np.isnan(bounds).any() or not 1e-9 < share < 1 - 1e-9:
        return bounds
    return expit(logit(share) + stdtrit(patients - 1, [0.025, 0.975]) * draws.std() / (share * (1 - share)))
