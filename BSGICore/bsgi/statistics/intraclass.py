"""Intraclass correlations, as Shrout and Fleiss (1979) define them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.sample import Figures, patient_numbers


def icc(ratings: ArrayLike) -> Any:
    """ICC(2,1), the absolute agreement of single ratings: (..., subjects, raters) gives (...). NaN if all are equal."""
    values = _checked(ratings)
    n, k = values.shape[-2:]
    subjects, raters, error = _mean_squares(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n)


def icc_table(ratings: ArrayLike, patients: ArrayLike | None = None) -> list[Figures]:
    """All six forms for (subjects, raters), each with its F test and 95% interval.

    With `patients`, the degrees of freedom count patients and not subjects, which errs on the wide side.
    """
    values = _checked(ratings)
    n, k = values.shape
    free = int(patient_numbers(patients, n).max()) + 1
    subjects, raters, error = _mean_squares(values)
    within = (raters + (n - 1) * error) / n
    with np.errstate(invalid="ignore", divide="ignore"):
        two_way = _consistency(subjects / error, free - 1, (free - 1) * (k - 1), k)
        single = {
            "ICC1": _consistency(subjects / within, free - 1, free * (k - 1), k),
            "ICC2": two_way | {"icc": icc(values), "icc_ci95": _agreement_interval(values, free)},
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


def _mean_squares(values: np.ndarray) -> tuple[Any, Any, Any]:
    """Between subjects, between raters, and residual."""
    n, k = values.shape[-2:]
    centred = values - values[..., :1, :1]  # so that equal ratings leave exactly nothing
    centred = centred - centred.mean(axis=(-2, -1), keepdims=True)
    rows, columns = centred.mean(axis=-1, keepdims=True), centred.mean(axis=-2, keepdims=True)
    subjects, raters, error = ((part**2).sum(axis=(-2, -1)) for part in (rows, columns, centred - rows - columns))
    return k * subjects / (n - 1), n * raters / (k - 1), error / ((n - 1) * (k - 1))


def _consistency(f: float, df1: int, df2: int, k: int) -> Figures:
    from scipy.special import fdtrc, fdtri

    ratios = np.array([f, f / fdtri(df1, df2, 0.975), f * fdtri(df2, df1, 0.975)])
    value, low, high = 1 - k / (ratios + k - 1)
    return {"icc": value, "icc_ci95": (low, high), "F": f, "df1": df1, "df2": df2, "p": fdtrc(df1, df2, f)}


def _agreement_interval(values: np.ndarray, free: int) -> tuple[float, float]:
    from scipy.special import fdtri

    n, k = values.shape
    subjects, raters, error = _mean_squares(values)
    value = icc(values)
    a, b = k * value * raters, (n * (1 + (k - 1) * value) - k * value) * error
    df = (k - 1) * (free - 1) * (a + b) ** 2 / ((free - 1) * a**2 + b**2)
    upper, lower = fdtri(free - 1, df, 0.975), fdtri(df, free - 1, 0.975)
    noise = k * raters + (k * n - k - n) * error
    return (
        n * (subjects - upper * error) / (upper * noise + n * subjects),
        n * (lower * subjects - error) / (noise + n * lower * subjects),
    )
