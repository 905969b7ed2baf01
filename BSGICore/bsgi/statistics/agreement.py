"""Agreement between raters: Cohen's, Fleiss's and Randolph's kappa, and Shrout and Fleiss's (1979) ICCs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.sample import Figures, linearised, patient_numbers

MAX_CATEGORIES = 1000
_POWERS = {None: 0, "linear": 1, "quadratic": 2}


def cohen_kappa(
    first: ArrayLike,
    second: ArrayLike,
    weights: str | None = None,
    patients: ArrayLike | None = None,
    order: Sequence[Any] = (),
) -> Figures:
    """`kappa` and its interval. `linear` or `quadratic` weights count steps along `order`, or the sorted categories."""
    if weights not in _POWERS:
        raise InputError(f"Kappa's weights are linear or quadratic, not {weights!r}.")
    categories, (one, other) = _coded(_pair(first, second), order)
    steps = np.abs(np.subtract.outer(*[np.arange(len(categories))] * 2))
    distance = (steps > 0) * steps.astype(float) ** _POWERS[weights]
    shares = [np.bincount(codes, minlength=len(categories)) / len(codes) for codes in (one, other)]
    by_chance = ((distance @ shares[1])[one] + (shares[0] @ distance)[other]) / 2
    agreement = float(np.mean(one == other))
    return _kappa("kappa", distance[one, other], by_chance, patients) | {"agreement": agreement}


def category_kappas(first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None) -> list[Figures]:
    """Cohen's kappa for each category against all the others."""
    categories, (one, other) = _coded(_pair(first, second))
    return [
        {"category": category} | cohen_kappa(one == code, other == code, patients=patients)
        for code, category in enumerate(categories)
    ]


def rating_counts(ratings: ArrayLike, order: Sequence[Any] = ()) -> np.ndarray:
    """From (subjects, raters) to (subjects, categories): how many raters chose each."""
    categories, codes = _coded(np.asarray(ratings), order)
    return np.stack([(codes == code).sum(axis=1) for code in range(len(categories))], axis=1)


def fleiss_kappa(counts: ArrayLike, patients: ArrayLike | None = None) -> Figures:
    """Fleiss's kappa with its z against chance, and Randolph's free-marginal kappa, from `rating_counts`."""
    votes = np.asarray(counts, dtype=float)
    if votes.ndim != 2 or not votes.size or votes.sum(axis=1).min() < 2 or votes.min() < 0:
        raise InputError("Fleiss's kappa needs counts of two or more raters for every subject.")
    raters = votes.sum(axis=1)
    disagreement = 1 - (votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))
    shares = (votes / raters[:, None]).mean(axis=0)
    figures = _kappa("fleiss_kappa", disagreement, 1 - votes @ shares / raters, patients)
    figures |= _kappa("randolph_kappa", disagreement, np.full(len(votes), 1 - 1 / len(shares)), patients)
    spread = shares * (1 - shares)
    null = 2 * (spread.sum() ** 2 - spread @ (1 - 2 * shares)) / (raters @ (raters - 1))
    z = figures["fleiss_kappa"] * spread.sum() / math.sqrt(null) if null > 0 else math.nan
    if np.ptp(raters) or patient_numbers(patients, len(votes)).max() + 1 < len(votes):
        z = math.nan  # that test takes subjects to be independent, and to have equally many raters
    return figures | {"z": z, "agreement": float(1 - disagreement.mean())}


def _kappa(name: str, seen: np.ndarray, by_chance: np.ndarray, patients: ArrayLike | None) -> Figures:
    """One minus the ratio of two mean disagreements. Each subject counts twice in the chance one, as either rater."""
    observed, expected = seen.mean(), by_chance.mean()
    if expected < 1e-12:
        return {name: math.nan, f"{name}_ci95": (math.nan, math.nan)}
    influences = (2 * observed * (by_chance - expected) / expected - (seen - observed)) / (expected * len(seen))
    return linearised(
        name, 1 - observed / expected, np.bincount(patient_numbers(patients, len(seen)), influences), -1, 1
    )


def _pair(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    one, other = np.asarray(first), np.asarray(second)
    if one.ndim != 1 or one.shape != other.shape:
        raise InputError(f"Both raters must rate the same subjects: the shapes are {one.shape} and {other.shape}.")
    return np.stack([one, other])


def _coded(ratings: np.ndarray, order: Sequence[Any] = ()) -> tuple[list[Any], np.ndarray]:
    if ratings.ndim != 2 or not ratings.size or (ratings != ratings).any():
        raise InputError("A kappa needs a rating of every subject by every rater. Leave out subjects that lack one.")
    found, codes = np.unique(ratings, return_inverse=True)
    categories = list(order) or found.tolist()
    if len(categories) > MAX_CATEGORIES:
        raise InputError(f"The ratings have {len(categories):,} categories, and the limit is {MAX_CATEGORIES:,}.")
    if unknown := [value for value in found.tolist() if value not in categories]:
        raise InputError(f"The rating {unknown[0]!r} is not among the categories {categories}.")
    return categories, np.array([categories.index(value) for value in found.tolist()])[codes]


class _MeanSquares(NamedTuple):
    subjects: Any
    raters: Any
    error: Any
    n: float  # subjects a rater
    k: float  # raters a subject

    @property
    def agreement(self) -> Any:
        subjects, raters, error, n, k = self
        with np.errstate(invalid="ignore", divide="ignore"):
            return (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n)


def icc(ratings: ArrayLike) -> Any:
    """ICC(2,1), the absolute agreement of single ratings: (..., subjects, raters) gives (...). NaN if all are equal."""
    return _mean_squares(_checked(ratings)).agreement


def icc_table(ratings: ArrayLike, patients: ArrayLike | None = None) -> list[Figures]:
    """All six forms for (subjects, raters), each with its F test and 95% interval.

    With `patients`, the degrees of freedom count patients and not subjects, which errs on the wide side.
    A rating that is NaN was not made.
    """
    values = _checked(ratings)
    free = int(patient_numbers(patients, len(values)).max()) + 1
    subjects, raters, error, n, k = squares = _mean_squares(values) if np.isfinite(values).all() else _with_gaps(values)
    within = (raters + (n - 1) * error) / n
    with np.errstate(invalid="ignore", divide="ignore"):
        two_way = _consistency(subjects / error, free - 1, (free - 1) * (k - 1), k)
        single = {
            "ICC1": _consistency(subjects / within, free - 1, free * (k - 1), k),
            "ICC2": two_way | {"icc": squares.agreement, "icc_ci95": _agreement_interval(squares, free)},
            "ICC3": two_way,
        }

        def of_mean(value: float) -> float:
            return k * value / (1 + (k - 1) * np.float64(value))

        means = {
            f"{name}k": form | {"icc": of_mean(form["icc"]), "icc_ci95": tuple(map(of_mean, form["icc_ci95"]))}
            for name, form in single.items()
        }
    return [{"type": name} | form for name, form in (single | means).items()]


def _checked(ratings: ArrayLike) -> np.ndarray:
    values = np.asarray(ratings, dtype=float)
    if values.ndim < 2 or min(values.shape[-2:]) < 2:
        raise InputError(f"An ICC needs two or more subjects by two or more raters, and the shape is {values.shape}.")
    return values


def _mean_squares(values: np.ndarray) -> _MeanSquares:
    n, k = values.shape[-2:]
    centred = values - values[..., :1, :1]  # so that equal ratings leave exactly nothing
    centred = centred - centred.mean(axis=(-2, -1), keepdims=True)
    rows, columns = centred.mean(axis=-1, keepdims=True), centred.mean(axis=-2, keepdims=True)
    subjects, raters, error = ((part**2).sum(axis=(-2, -1)) for part in (rows, columns, centred - rows - columns))
    return _MeanSquares(k * subjects / (n - 1), n * raters / (k - 1), error / ((n - 1) * (k - 1)), n, k)


def _with_gaps(values: np.ndarray) -> _MeanSquares:
    """Henderson's third method: subjects and raters are each adjusted for the other, and `n` and `k` are effective."""
    rated = np.isfinite(values)
    values = np.where(rated, values, np.nan)[rated.any(axis=1)][:, rated.any(axis=0)]
    rated = np.isfinite(values).astype(float)
    of_subject, of_rater = (np.nan_to_num(values - np.nanmean(values, axis, keepdims=True)) for axis in (1, 0))
    links = np.diag(rated.sum(axis=0)) - rated.T @ (rated / rated.sum(axis=1, keepdims=True))
    totals = of_subject.sum(axis=0)
    effects, _, rater_df, _ = np.linalg.lstsq(links, totals, rcond=1e-9)
    free_of_subject, free_of_rater = rated.sum() - np.array(rated.shape)
    error, error_df = (of_subject**2).sum() - effects @ totals, free_of_subject - rater_df
    subject_df = free_of_rater - error_df
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = ((of_rater**2).sum() - error) / subject_df, effects @ totals / rater_df, error / error_df
        return _MeanSquares(*squares, free_of_subject / rater_df, free_of_rater / subject_df)


def _consistency(f: float, df1: float, df2: float, k: float) -> Figures:
    from scipy.special import fdtrc, fdtri

    ratios = np.array([f, f / fdtri(df1, df2, 0.975), f * fdtri(df2, df1, 0.975)])
    value, low, high = 1 - k / (ratios + k - 1)
    return {"icc": value, "icc_ci95": (low, high), "F": f, "df1": df1, "df2": df2, "p": fdtrc(df1, df2, f)}


def _agreement_interval(squares: _MeanSquares, free: int) -> tuple[float, float]:
    from scipy.special import fdtri

    (subjects, raters, error, n, k), value = squares, squares.agreement
    a, b = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    df = (k - 1) * (free - 1) * (a + b) ** 2 / ((free - 1) * a**2 + b**2)
    upper, lower = fdtri(free - 1, df, 0.975), fdtri(df, free - 1, 0.975)
    noise = k * raters + (k * n - k - n) * error
    return (
        n * (subjects - upper * error) / (upper * noise + n * subjects),
        n * (lower * subjects - error) / (noise + n * lower * subjects),
    )
