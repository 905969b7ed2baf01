"""Reader studies by Obuchowski and Rockette's method, with jackknife covariances and Hillis's degrees of freedom.

A rating that is NaN was not made. Each reader's figure comes from the cases that she read, and the jackknife finds
what two readers' figures share, so gaps and split-plot designs need nothing more.
`figure` is `auroc`, or else `sensitivity` or `specificity`, for which the ratings are calls of 1 and 0.
"""

import math
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, chdtrc, fdtrc, stdtr, stdtrit

from bsgi.errors import InputError
from bsgi.statistics.curves import average_precision
from bsgi.statistics.delong import placements
from bsgi.statistics.probabilities import are_probabilities
from bsgi.statistics.sample import Figures, Sample, has_both_classes

HYBRID_WEIGHTS = np.arange(21) / 20
FIGURES = ("auroc", "sensitivity", "specificity")
RANDOM, FIXED_READERS, FIXED_CASES = (
    "random_readers_random_cases",
    "fixed_readers_random_cases",
    "random_readers_fixed_cases",
)


def reader_average(
    labels: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None = None, figure: str = "auroc"
) -> Figures:
    """The mean figure of (readers, cases), with readers and cases both random."""
    values, jackknifed = _estimates(labels, ratings, patients, figure)
    if values.ndim == 2:  # over methods too
        with np.errstate(invalid="ignore"):
            values, jackknifed = (np.nansum(x, axis=0) / np.isfinite(x).sum(axis=0) for x in (values, jackknifed))
    return _average(figure, values, jackknifed)


def obuchowski_rockette(
    labels: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None = None, figure: str = "auroc"
) -> Figures:
    """Compare methods from (methods, readers, cases). Differences are the earlier method minus the later.

    They are of the readers who used every method. Without two such readers, each method has its own.
    """
    values, jackknifed = _estimates(labels, ratings, patients, figure)
    if values.ndim != 2 or len(values) < 2:
        raise InputError("Comparing methods needs ratings shaped (methods, readers, cases), with two or more methods.")
    figures: Figures = {"methods": [_average(figure, *each) for each in zip(values, jackknifed, strict=True)]}
    crossed = np.isfinite(values).all(axis=0)
    figures["paired_readers"] = int(crossed.sum())
    if crossed.sum() > 1:
        return figures | _crossed(values[:, crossed], jackknifed[:, crossed])
    pairs = [list(pair) for pair in combinations(range(len(values)), 2)]
    tests = [{"first": pair[0], "second": pair[1]} | _uncrossed(values[pair], jackknifed[pair]) for pair in pairs]
    return figures | {RANDOM: {"differences": tests}}


def _crossed(areas: np.ndarray, jackknifed: np.ndarray) -> Figures:
    methods, readers = areas.shape
    parts = _components(areas, jackknifed)
    shared = parts["cov2"] - parts["cov3"]
    df1, interaction_df = methods - 1, (methods - 1) * (readers - 1)
    both = parts["ms_tr"] + readers * max(shared, 0)
    designs = {  # the mean square for error, and its degrees of freedom
        RANDOM: (both, _hillis(both, parts["ms_tr"], interaction_df)),
        FIXED_READERS: (parts["var_error"] - parts["cov1"] + (readers - 1) * max(shared, 0), math.inf),
        FIXED_CASES: (parts["ms_tr"], interaction_df),
    }
    figures: Figures = {"components": parts}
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


def _uncrossed(values: np.ndarray, jackknifed: np.ndarray) -> Figures:
    """The difference of two methods, of which each may have readers of its own. Satterthwaite's degrees of freedom."""
    known = np.isfinite(values)
    if (both := known.all(axis=0)).sum() > 1:
        gaps, left_out = (x[0, both] - x[1, both] for x in (values, jackknifed))
        return _over_readers("difference", gaps, _covariance(left_out))
    groups = [(values[method, rows], jackknifed[method, rows]) for method, rows in enumerate(known)]
    spreads = np.array([own.var(ddof=1) / len(own) for own, _ in groups])
    between = _covariance(np.array([left_out.mean(axis=0) for _, left_out in groups]))[0, 1]
    variance = spreads.sum() + max(sum(_shared(_covariance(left_out)) for _, left_out in groups) - 2 * between, 0)
    df = variance**2 / max((spreads**2 / (known.sum(axis=1) - 1)).sum(), 1e-300)
    return _t_test("difference", groups[0][0].mean() - groups[1][0].mean(), variance, df)


def model_against_readers(
    labels: ArrayLike, model: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None = None, figure: str = "auroc"
) -> Figures:
    """A model's figure minus the mean of (readers, cases), each reader on the cases that she and the model share."""
    scores, readers = np.broadcast_arrays(np.asarray(model, dtype=float), np.asarray(ratings, dtype=float))
    paired = np.where(np.isfinite(scores + readers), [scores, readers], np.nan)
    values, jackknifed = _estimates(labels, paired, patients, figure)
    known = np.isfinite(values[0])
    gaps, covariance = (values[0] - values[1])[known], _covariance((jackknifed[0] - jackknifed[1])[known])
    return {
        f"model_{figure}": values[0, known].mean(),
        f"reader_{figure}": values[1, known].mean(),
        RANDOM: _over_readers("difference", gaps, covariance),
        FIXED_READERS: _t_test("difference", gaps.mean(), covariance.mean(), math.inf),
    }


def paired_readings(
    labels: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None, figure: str = "auroc"
) -> Figures:
    """One reader's figure by one method minus that by another, on the cases that she read both ways.

    For calls on a row a patient, `p` is that of McNemar's exact test.
    """
    pair = np.array([first, second], dtype=float)
    pair[:, ~np.isfinite(pair).all(axis=0)] = np.nan
    cases = Sample.of(labels, labels, patients)
    (one, left_one), (other, left_other) = (_estimate(cases, row, figure) for row in pair)
    test = _t_test("difference", one - other, float(_covariance(left_one - left_other)), math.inf)
    if figure != "auroc" and not cases.clustered and math.isfinite(one):
        changes = (pair[0] - pair[1])[cases.labels == (figure == "sensitivity")]
        counts = int((changes > 0).sum()), int((changes < 0).sum())
        test["p"] = min(1.0, 2 * float(bdtr(min(counts), sum(counts), 0.5)))
    return test


def non_inferiority(test: Figures, margin: float) -> Figures:
    """Whether either side of a difference is shown to be less than `margin` worse, at the one-sided 2.5% level."""
    figures: Figures = {"margin": margin}
    for side, sign in (("first", 1), ("second", -1)):
        p = float(stdtr(test["df"], -(sign * test["difference"] + margin) / test["se"]))
        figures |= {f"{side}_non_inferior": p < 0.025, f"{side}_non_inferior_p": p}
    return figures


def hybrids(labels: ArrayLike, model: ArrayLike, ratings: ArrayLike, weights: ArrayLike = HYBRID_WEIGHTS) -> Figures:
    """Areas of `weight × model + (1 − weight) × reader`, as (weights, readers).

    Probabilities, or percentages, are mixed as they are. Other scales are first replaced by their ranks.
    """
    from scipy.stats import rankdata

    scores, readers = np.asarray(model, dtype=float), np.atleast_2d(np.asarray(ratings, dtype=float))
    scores, readers = (values / 100 if np.nanmax(values) > 20 else values for values in (scores, readers))
    ranked = not all(are_probabilities(values[np.isfinite(values)]) for values in (scores, readers))
    truth, shares = np.asarray(labels), np.asarray(weights, dtype=float)
    found = np.full((len(shares), len(readers), 2), np.nan)
    for index, reader in enumerate(readers):
        rows = np.isfinite(scores + reader)
        parts = np.array([scores[rows], reader[rows]])
        parts = rankdata(parts, axis=1) if ranked else parts
        for place, share in enumerate(shares if has_both_classes(truth[rows]) else ()):
            sample = Sample.of(truth[rows], ([share, 1 - share] @ parts).round(12))  # rounding errors would break ties
            found[place, index] = placements(sample)[sample.labels].mean(), average_precision(*sample.tallies)
    scale = "ranks" if ranked else "probabilities"
    return {"weights": shares, "auroc": found[..., 0], "auprc": found[..., 1], "scale": scale}


def _estimates(
    labels: ArrayLike, ratings: ArrayLike, patients: ArrayLike | None, figure: str
) -> tuple[np.ndarray, np.ndarray]:
    values, cases = np.asarray(ratings, dtype=float), Sample.of(labels, labels, patients)
    if values.ndim not in (2, 3) or values.shape[-2] < 2 or values.shape[-1] != len(cases.labels):
        raise InputError(f"A reader study needs two or more readers by cases, and the shape is {values.shape}.")
    found = [_estimate(cases, row, figure) for row in values.reshape(-1, values.shape[-1])]
    estimates, jackknifed = (np.array(part) for part in zip(*found, strict=True))
    estimates = estimates.reshape(values.shape[:-1])
    if (np.isfinite(estimates).sum(axis=-1) < 2).any():
        raise InputError(
            "A reader study needs, for each method, two readers who each read two or more positive patients and two "
            "or more negative ones."
        )
    return estimates, jackknifed.reshape(*values.shape[:-1], -1)


def _estimate(cases: Sample, ratings: np.ndarray, figure: str) -> tuple[float, np.ndarray]:
    """One reader's figure, and the same without each patient in turn. NaN if she read too few."""
    read = np.isfinite(ratings)
    if figure not in FIGURES or (figure != "auroc" and not np.isin(ratings[read], (0, 1)).all()):
        raise InputError(f"The figure is auroc or, for calls of 1 and 0, sensitivity or specificity; not {figure!r}.")
    if figure != "auroc":
        return _share(cases, cases.labels == (figure == "sensitivity"), ratings)
    if any(np.count_nonzero(cases.by_patient(read & rows)) < 2 for rows in (cases.labels, ~cases.labels)):
        return math.nan, np.full(cases.patient_count, np.nan)
    area, left_out = _jackknife(Sample.of(cases.labels[read], ratings[read], cases.patients[read]))
    jackknifed = np.full(cases.patient_count, area)
    jackknifed[np.unique(cases.patients[read])] = left_out
    return area, jackknifed


def _share(cases: Sample, of_class: np.ndarray, calls: np.ndarray) -> tuple[float, np.ndarray]:
    """The share of right calls in one class. Only that class's patients are left out in turn."""
    concerned = cases.by_patient(of_class) > 0
    right, counts = (
        cases.by_patient(of_class & rows)[concerned] for rows in (calls == cases.labels, np.isfinite(calls))
    )
    if np.count_nonzero(counts) < 2:
        return math.nan, np.full(len(counts), np.nan)
    return float(right.sum() / counts.sum()), (right.sum() - right) / (counts.sum() - counts)


def _jackknife(sample: Sample) -> tuple[float, np.ndarray]:
    """The AUROC, and the AUROC without each patient in turn."""
    positive, negative = sample.labels, ~sample.labels
    pairs = placements(sample) * np.where(positive, negative.sum(), positive.sum())
    remaining = [rows.sum() - sample.by_patient(rows) for rows in (positive, negative)]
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


def _average(figure: str, values: np.ndarray, jackknifed: np.ndarray) -> Figures:
    known = np.isfinite(values)
    found = _over_readers(figure, values[known], _covariance(jackknifed[known]))
    bounds = tuple(np.clip(found[f"{figure}_ci95"], 0, 1))
    each = "reader_aurocs" if figure == "auroc" else "readers"
    return {figure: found[figure], f"{figure}_ci95": bounds, "se": found["se"], "df": found["df"], each: values}


def _over_readers(name: str, values: np.ndarray, covariance: np.ndarray) -> Figures:
    readers, spread = len(values), values.var(ddof=1)
    error = spread + readers * max(_shared(covariance), 0)
    return _t_test(name, values.mean(), error / readers, _hillis(error, spread, readers - 1))


def _shared(covariance: np.ndarray) -> float:
    """The mean covariance of two different readers."""
    return float(covariance[~np.eye(len(covariance), dtype=bool)].mean())


def _hillis(error: float, mean_square: float, df: int) -> float:
    return df * (error / mean_square) ** 2 if mean_square > 1e-20 else math.inf


def _t_test(name: str, value: float, variance: float, df: float) -> Figures:
    error = math.sqrt(variance) if variance > 1e-20 else math.nan
    margin, p = stdtrit(df, 0.975) * error, 2 * stdtr(df, -abs(value) / error)
    return {name: value, f"{name}_ci95": (value - margin, value + margin), "se": error, "df": df, "p": p}
