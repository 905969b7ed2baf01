"""Reader studies by Obuchowski and Rockette's method, with jackknife covariances and Hillis's degrees of freedom."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from bsgi.errors import InputError
from bsgi.statistics.curves import average_precision
from bsgi.statistics.delong import placements
from bsgi.statistics.probabilities import are_probabilities
from bsgi.statistics.sample import Figures, Sample

HYBRID_WEIGHTS = np.arange(21) / 20


def reader_average(labels: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """The mean AUROC of (readers, cases), or of (methods, readers, cases), with readers and cases both random."""
    areas, jackknifed = _areas(labels, ratings, patients)
    if areas.ndim == 2:
        areas, jackknifed = areas.mean(axis=0), jackknifed.mean(axis=0)
    return _average(areas, jackknifed)


def obuchowski_rockette(labels: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """Compare methods from (methods, readers, cases). Differences are the earlier method minus the later."""
    areas, jackknifed = _areas(labels, ratings, patients)
    if areas.ndim != 2 or len(areas) < 2:
        raise InputError("Comparing methods needs ratings shaped (methods, readers, cases), with two or more methods.")
    methods, readers = areas.shape
    parts = _components(areas, jackknifed)
    shared = parts["cov2"] - parts["cov3"]
    df1, interaction_df = methods - 1, (methods - 1) * (readers - 1)
    both = parts["ms_tr"] + readers * max(shared, 0)
    designs = {  # the mean square for error, and its degrees of freedom
        "random_readers_random_cases": (both, _hillis(both, parts["ms_tr"], interaction_df)),
        "fixed_readers_random_cases": (parts["var_error"] - parts["cov1"] + (readers - 1) * max(shared, 0), math.inf),
        "random_readers_fixed_cases": (parts["ms_tr"], interaction_df),
    }
    figures: Figures = {"methods": list(map(_average, areas, jackknifed)), "components": parts}
    for design, (error, df2) in designs.items():
        f = parts["ms_t"] / error if error > 1e-20 else math.nan
        test = {"F": f, "df1": df1, "df2": df2, "p": fdtrc(df1, df2, f)}
        if math.isinf(df2):
            test = {"chi2": df1 * f, "df": df1, "p": chdtrc(df1, df1 * f)}
        differences = [
            {"first": first, "second": second}
            | _t_test("difference", (areas[first] - areas[second]).mean(), 2 * error / readers, df2)
            for first, second in combinations(range(methods), 2)
        ]
        figures[design] = test | {"differences": differences}
    return figures


def model_against_readers(
    labels: ArrayLike, model: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None = None
) -> Figures:
    """A model's AUROC minus the mean of (readers, cases), with readers random and with these readers fixed."""
    areas, jackknifed = _areas(labels, ratings, patients)
    area, left_out = _jackknife(Sample.of(labels, model, patients))
    gaps, covariance = area - areas, _covariance(left_out - jackknifed)
    return {
        "model_auroc": area,
        "reader_auroc": areas.mean(),
        "random_readers_random_cases": _over_readers("difference", gaps, covariance),
        "fixed_readers_random_cases": _t_test("difference", gaps.mean(), covariance.mean(), math.inf),
    }


def hybrids(labels: ArrayLike, model: ArrayLike, ratings: ArrayLike, weights: ArrayLike = HYBRID_WEIGHTS) -> Figures:
    """Areas of `weight × model + (1 − weight) × reader`, as (weights, readers).

    Probabilities, or percentages, are mixed as they are. Other scales are first replaced by their ranks.
    """
    from scipy.stats import rankdata

    scores, readers = np.asarray(model, dtype=float), np.atleast_2d(np.asarray(ratings, dtype=float))
    scores, readers = (values / 100 if values.max() > 20 else values for values in (scores, readers))
    if ranked := not (are_probabilities(scores) and are_probabilities(readers)):
        scores, readers = rankdata(scores), rankdata(readers, axis=1)

    def areas(mixed: np.ndarray) -> tuple[float, float]:
        sample = Sample.of(labels, mixed.round(12))  # so that rounding errors break no ties
        return placements(sample)[sample.labels].mean(), float(average_precision(*sample.tallies))

    shares = np.asarray(weights, dtype=float)
    found = np.array([[areas(share * scores + (1 - share) * reader) for reader in readers] for share in shares])
    scale = "ranks" if ranked else "probabilities"
    return {"weights": shares, "auroc": found[..., 0], "auprc": found[..., 1], "scale": scale}


def _areas(labels: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    values = np.asarray(ratings, dtype=float)
    if values.ndim not in (2, 3) or values.shape[-2] < 2:
        raise InputError(f"A reader study needs two or more readers by cases, and the shape is {values.shape}.")
    found = [_jackknife(Sample.of(labels, row, patients)) for row in values.reshape(-1, values.shape[-1])]
    areas, jackknifed = (np.array(part) for part in zip(*found, strict=True))
    return areas.reshape(values.shape[:-1]), jackknifed.reshape(*values.shape[:-1], -1)


def _jackknife(sample: Sample) -> tuple[float, np.ndarray]:
    """The AUROC, and the AUROC without each patient in turn."""
    positive, negative = sample.labels, ~sample.labels
    pairs = placements(sample) * np.where(positive, negative.sum(), positive.sum())
    remaining = [rows.sum() - sample.by_patient(rows) for rows in (positive, negative)]
    if not np.all(remaining):
        raise InputError("A reader study needs two or more positive patients and two or more negative ones.")
    # Pairs within a patient would be taken away twice. In this order each patient's rows lie together, best first.
    keys = sample.patients * len(sample.labels) + sample.levels[1]
    others = np.sort(keys[negative])
    end = np.searchsorted(others, (sample.patients + 1) * len(sample.labels))
    within = end - (np.searchsorted(others, keys, "left") + np.searchsorted(others, keys, "right")) / 2
    total = pairs[positive].sum()
    kept = total - sample.by_patient(pairs - within * positive)
    return float(total / (positive.sum() * negative.sum())), kept / (remaining[0] * remaining[1])


def _covariance(jackknifed: np.ndarray) -> np.ndarray:
    return np.cov(jackknifed, bias=True) * (jackknifed.shape[-1] - 1)


def _components(areas: np.ndarray, jackknifed: np.ndarray) -> dict[str, float]:
    methods, readers = areas.shape
    covariance = _covariance(jackknifed.reshape(areas.size, -1))
    same_method, same_reader = (np.equal.outer(index, index) for index in np.indices(areas.shape).reshape(2, -1))
    error, cov1, cov2, cov3 = (
        covariance[(same_method == method) & (same_reader == reader)].mean()
        for reader in (True, False)
        for method in (True, False)
    )
    by_method, by_reader = areas.mean(axis=1), areas.mean(axis=0)
    ms_tr = ((areas - by_method[:, None] - by_reader + areas.mean()) ** 2).sum() / ((methods - 1) * (readers - 1))
    return {
        "var_reader": by_reader.var(ddof=1) - ms_tr / methods - cov1 + cov3,
        "var_treatment_reader": ms_tr - error + cov1 + cov2 - cov3,
        "var_error": error,
        "cov1": cov1,
        "cov2": cov2,
        "cov3": cov3,
        "ms_t": readers * by_method.var(ddof=1),
        "ms_tr": ms_tr,
    }


def _average(areas: np.ndarray, jackknifed: np.ndarray) -> Figures:
    found = _over_readers("auroc", areas, _covariance(jackknifed))
    bounds = tuple(np.clip(found["auroc_ci95"], 0, 1))
    return {"auroc": found["auroc"], "auroc_ci95": bounds, "se": found["se"], "df": found["df"], "reader_aurocs": areas}


def _over_readers(name: str, values: np.ndarray, covariance: np.ndarray) -> Figures:
    readers, spread = len(values), values.var(ddof=1)
    error = spread + readers * max(covariance[~np.eye(readers, dtype=bool)].mean(), 0)
    return _t_test(name, values.mean(), error / readers, _hillis(error, spread, readers - 1))


def _hillis(error: float, mean_square: float, df: int) -> float:
    return df * (error / mean_square) ** 2 if mean_square > 1e-20 else math.inf


def _t_test(name: str, value: float, variance: float, df: float) -> Figures:
    error = math.sqrt(variance) if variance > 1e-20 else math.nan
    margin, p = stdtrit(df, 0.975) * error, 2 * stdtr(df, -abs(value) / error)
    return {name: value, f"{name}_ci95": (value - margin, value + margin), "se": error, "df": df, "p": p}
