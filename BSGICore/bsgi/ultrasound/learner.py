"""The default recipe: ridge regression on the lexicon's descriptors, taught to ignore scanner and outlining style.

The penalty grows in the directions in which descriptors move when one mass is shown differently. A Gaussian kernel
beside the linear part lets cysts and other unusual masses be judged by their like.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from bsgi.learning.folds import patient_weights
from bsgi.learning.scaling import CLIP_AT_SD, fit_standardiser, stand_ins
from bsgi.models.estimators import Affine, Chain, Columns, Mean, Radial, SoftClip, Step
from bsgi.ultrasound.lexicon import heading_of

_RIDGE, _INVARIANCE, _KERNEL = 500.0, 12.0, 6.0
_OUTLINE_WEIGHT = 1.7  # the outline has 16 descriptors, against over a hundred of grey values
_NETWORK_WEIGHT = 0.55  # its spread, against that of the descriptors' score
_CENTRES = 400


def fit(
    x: np.ndarray, names: Sequence[str], soft_labels: np.ndarray, patients: np.ndarray, outlines: int = 1
) -> tuple[Step, np.ndarray]:
    """From descriptors to a score, and each mass's score from a fit without its patient.

    `x` is (masses, versions, descriptors), the given version first. With several `outlines`, all masses are listed once
    for each.
    """
    weights = patient_weights(patients)
    embed = _embedding(x, names, weights)
    points = embed(x[:, 0])
    variance = float((points**2).sum(axis=1).mean()) or 1.0
    centres = stand_ins(points[: len(points) // outlines], _CENTRES)
    radial = Radial(centres, 0.5 / variance)
    values, vectors = np.linalg.eigh(radial(centres))
    to_kernel = vectors * np.sqrt(_KERNEL * variance / values.clip(min=1e-6))
    design = np.hstack([points, radial(points) @ to_kernel])
    coefficients, offset, inner = ridge(design, soft_labels, weights, patients)
    linear, curved = np.split(coefficients, [points.shape[1]])
    # Doubled, because the two parts are joined by their mean.
    parts = Mean((Affine(2 * linear, 2 * offset), Chain((radial, Affine(2 * to_kernel @ curved)))))
    return Chain((embed, parts)), inner


def with_network(step: Step, inner_scores: np.ndarray, log_odds: np.ndarray, count: int) -> tuple[Step, np.ndarray]:
    """Add the networks' log-odds, which follow the `count` descriptors. A fixed weight leaves nothing to overfit."""
    weight = _NETWORK_WEIGHT * inner_scores.std() / (log_odds.std() or 1)
    described = Chain((Columns(np.arange(count)), step))
    seen = Chain((Columns(np.array([count])), Affine(np.array([weight]))))
    return Mean((described, seen)), (inner_scores + weight * log_odds) / 2


def _embedding(x: np.ndarray, names: Sequence[str], weights: np.ndarray) -> Step:
    """To coordinates in which the penalty is the plain sum of squares."""
    scale = Chain((fit_standardiser(x[:, 0]), SoftClip(CLIP_AT_SD)))
    emphasis = np.array([_OUTLINE_WEIGHT if heading_of(name) in ("shape", "orientation") else 1 for name in names])
    scaled = scale(x) * emphasis
    moves = ((scaled[:, 1:] - scaled[:, :1]) * np.sqrt(weights)[:, None, None]).reshape(-1, len(names))
    penalty = _RIDGE * np.eye(len(names)) + _INVARIANCE * moves.T @ moves / (x.shape[1] - 1)
    whiten = linalg.solve_triangular(np.linalg.cholesky(penalty), np.eye(len(names)), lower=True).T
    return Chain((scale, Affine(emphasis[:, None] * whiten, -scaled[:, 0].mean(axis=0) @ whiten)))


def ridge(
    design: np.ndarray, soft_labels: np.ndarray, weights: np.ndarray, patients: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Coefficients, offset and leave-one-patient-out scores, the last in closed form."""
    root, centre, mean = np.sqrt(weights), weights @ design / weights.sum(), weights @ soft_labels / weights.sum()
    centred, targets = (design - centre) * root[:, None], (soft_labels - mean) * root
    factor = np.linalg.cholesky(centred.T @ centred + np.eye(design.shape[1]))
    whitened = linalg.solve_triangular(factor, centred.T, lower=True)
    # The hat matrix is `half @ half.T`; the last column stands for the offset.
    half = np.column_stack([whitened.T, root / np.linalg.norm(root)])
    errors = targets - half @ (half.T @ targets)
    for patient in np.unique(patients):
        rows = np.flatnonzero(patients == patient)
        errors[rows] = np.linalg.solve(np.eye(len(rows)) - half[rows] @ half[rows].T, errors[rows])
    coefficients = linalg.solve_triangular(factor.T, whitened @ targets)
    return coefficients, float(mean - centre @ coefficients), soft_labels - errors / root
