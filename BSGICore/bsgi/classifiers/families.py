"""The three kinds of classifier that the default recipe weighs against each other.

Each is least squares on a design that is built without the labels. One factorisation of that design therefore serves
every setting and every permutation of the labels, which is what makes an exact permutation test affordable.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.sparse import diags_array

from bsgi.learning.scaling import stand_ins
from bsgi.models.estimators import Affine, Chain, Radial, Step, WithMagnitudes

# Ratios of noise to signal variance: from an almost exact fit to little more than the difference of the class means.
PENALTIES = np.geomspace(0.003, 100, 8)
MAX_COMPONENTS = 400
MAX_CENTRES = 256
BOOSTING_STOPS = (1, 4, 10, 24, 48)
BOOSTING_RATE = 0.3
MAX_GRAM_COLUMNS = 4000


class CoefficientPath(NamedTuple):
    """The coefficients at every setting are `basis @ coefficients`, which is slow to compute and seldom needed."""

    basis: Any  # a dense or sparse matrix
    coefficients: np.ndarray  # (settings, columns, labellings)


class Family(Protocol):
    name: str
    settings: int

    def design(self, x: np.ndarray) -> np.ndarray:
        """The columns that are fitted, from scaled features."""

    def path(self, design: np.ndarray, targets: np.ndarray, patients: float) -> CoefficientPath:
        """Both inputs are centred and carry the roots of the weights."""

    def estimator(self, coefficients: np.ndarray, offset: float) -> Step:
        """One column of coefficients as a step on scaled features."""


class Ridge:
    """Shrunken linear discriminant: for a signal spread over many correlated features."""

    name = "Ridge discriminant"
    settings = len(PENALTIES)

    def __init__(self, x: np.ndarray) -> None:
        centred = x - x.mean(axis=0)
        if len(x) >= x.shape[1]:
            self._axes = _leading_axes(centred.T @ centred)[1]
        else:
            values, vectors = _leading_axes(centred @ centred.T)
            self._axes = centred.T @ vectors / np.sqrt(values)

    def design(self, x: np.ndarray) -> np.ndarray:
        return x @ self._axes

    def path(self, design: np.ndarray, targets: np.ndarray, patients: float) -> CoefficientPath:
        values, vectors = np.linalg.eigh(design.T @ design)
        penalties = PENALTIES * max(values.sum(), 1e-12) / patients
        shrinkage = (1 / (values.clip(min=0) + penalties[:, None])).astype(design.dtype)
        return CoefficientPath(vectors, vectors.T @ (design.T @ targets) * shrinkage[..., None])

    def estimator(self, coefficients: np.ndarray, offset: float) -> Step:
        return Affine(self._axes @ coefficients, offset)


class KernelRidge(Ridge):
    """Ridge on Gaussian similarities to stand-ins for the rows (Nyström's method): for features that interact."""

    name = "Gaussian kernel ridge"

    def __init__(self, x: np.ndarray) -> None:
        centres = stand_ins(x, min(len(x), MAX_CENTRES))
        self._similarity = Radial(centres, 1 / max(float(x.var(axis=0).sum()), 1e-12))
        values, vectors = _leading_axes(self._similarity(centres))
        self._axes = vectors / np.sqrt(values)

    def design(self, x: np.ndarray) -> np.ndarray:
        return super().design(self._similarity(x))

    def estimator(self, coefficients: np.ndarray, offset: float) -> Step:
        return Chain((self._similarity, super().estimator(coefficients, offset)))


class Boosting:
    """Componentwise boosting, a relative of the lasso: selects a few features, each free to bend at its median."""

    name = "Sparse additive model"
    settings = len(BOOSTING_STOPS)

    def design(self, x: np.ndarray) -> np.ndarray:
        return WithMagnitudes()(x)

    def path(self, design: np.ndarray, targets: np.ndarray, patients: float) -> CoefficientPath:
        norms = np.linalg.norm(design, axis=0)
        norms[norms < 1e-6] = np.inf
        unit = design / norms
        # Each step needs one row of the Gram matrix a labelling. The whole matrix pays only if rows will be reused.
        reused = unit.shape[1] <= min(MAX_GRAM_COLUMNS, 2 * BOOSTING_STOPS[-1] * targets.shape[1])
        gram = unit.T @ unit if reused else None
        residual_fit = targets.T @ unit
        coefficients, scratch = np.zeros_like(residual_fit), np.empty_like(residual_fit)
        labellings = np.arange(targets.shape[1])
        stops = []
        for step in range(1, BOOSTING_STOPS[-1] + 1):
            best = np.abs(residual_fit, out=scratch).argmax(axis=1)
            change = BOOSTING_RATE * residual_fit[labellings, best]
            coefficients[labellings, best] += change
            overlap = unit[:, best].T @ unit if gram is None else gram.take(best, 0, scratch, "clip")
            overlap *= change[:, None]
            residual_fit -= overlap
            if step in BOOSTING_STOPS:
                stops.append(coefficients.copy())
        return CoefficientPath(diags_array(1 / norms), np.array(stops).swapaxes(1, 2))

    def estimator(self, coefficients: np.ndarray, offset: float) -> Step:
        return Chain((WithMagnitudes(), Affine(coefficients, offset)))


def all_families(x: np.ndarray) -> list[Family]:
    return [Ridge(x), Boosting(), KernelRidge(x)]


def _leading_axes(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(symmetric)
    kept = np.flatnonzero(values > max(1e-9 * values[-1], 1e-12))[-MAX_COMPONENTS:]
    return values[kept], vectors[:, kept]
