"""The default learner: scale, try every classifier and setting in inner folds, and blend them by how they did.

It fits many labellings of the same rows at once. The first is the true one and the rest are its permutations.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from bsgi.classifiers.estimators import Chain, Fill, Mean, Scale, Sigmoid, SoftClip, Step
from bsgi.classifiers.families import Family, all_families
from bsgi.classifiers.folds import patient_splits, patient_weights

INNER_FOLDS = 5
CLIP_AT_SD = 3.0
IQR_IN_SD = 1.349
MIN_SLOPE = 0.01


@dataclass(frozen=True, eq=False)
class Part:
    """One family's share of a blend, with a column for each labelling."""

    family: Family
    coefficients: np.ndarray
    offsets: np.ndarray
    share: float  # of the true labelling's weight


@dataclass(frozen=True, eq=False)
class Blend:
    """Its scores are centred on zero whatever the share of positives, and have about unit spread."""

    scaler: Step
    parts: list[Part]
    calibration: Sigmoid  # from the true labelling's score to a probability

    def scores(self, x: np.ndarray) -> np.ndarray:
        """(cases, labellings)"""
        scaled = self.scaler(x)
        return np.mean([part.family.design(scaled) @ part.coefficients + part.offsets for part in self.parts], axis=0)

    def estimator(self) -> Step:
        """The true labelling's model, from raw features to a probability."""
        members = (part.family.estimator(part.coefficients[:, 0], float(part.offsets[0])) for part in self.parts)
        return Chain((self.scaler, Mean(tuple(members)), self.calibration))

    def shares(self) -> dict[str, float]:
        return {part.family.name: part.share for part in self.parts}


def fit_blend(x: np.ndarray, labellings: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> Blend:
    """Fit raw features, which may have gaps, to (rows, labellings) zeros and ones. Each patient counts once."""
    weights = patient_weights(patients)
    scaler = fit_scaler(x)
    scaled = scaler(x)
    families = all_families(scaled, rng)
    designs = [family.design(scaled) for family in families]
    inner = patient_splits(labellings[:, 0], patients, INNER_FOLDS, rng)
    order = np.argsort(np.concatenate([test for _, test in inner]))

    trials, spreads, evidence = [], [], []
    for family, design in zip(families, designs, strict=True):
        scores = []
        for train, test in inner:
            path, centre = _fit_path(family, design[train], labellings[train], weights[train])
            scores.append((design[test] - centre) @ path)
        held_out = np.concatenate(scores, axis=1)[:, order]
        spread, support = _judge(held_out, labellings, weights)
        trials.append(held_out[:, :, 0] / spread[:, :1])
        spreads.append(spread)
        evidence.append(support - np.log(len(support)))  # families start level, however many settings they have

    best = np.max(np.concatenate(evidence), axis=0)
    total = np.exp(np.concatenate(evidence) - best).sum(axis=0)
    shares = [np.exp(support - best) / total for support in evidence]
    parts = []
    for family, design, share, spread in zip(families, designs, shares, spreads, strict=True):
        path, centre = _fit_path(family, design, labellings, weights)
        coefficients = np.einsum("scl,sl->cl", path, len(families) * share / spread)
        parts.append(Part(family, coefficients, -centre @ coefficients, float(share[:, 0].sum())))
    blended = np.concatenate(shares)[:, 0] @ np.concatenate(trials)
    return Blend(scaler, parts, fit_calibration(blended, labellings[:, 0], weights))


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


def fit_calibration(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Sigmoid:
    """Platt's curve from held-out scores to probabilities. It always rises, and its slope stays finite."""
    spread = float(scores.std()) or 1.0
    design = np.column_stack([scores / spread, np.ones(len(scores))])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ parameters
        prior = parameters * [0.25, 0]
        value = weights @ (np.logaddexp(0, logits) - labels * logits) + prior @ parameters / 2
        return value, design.T @ (weights * (Sigmoid()(logits) - labels)) + prior

    slope, offset = minimize(loss, [1, 0], jac=True, bounds=[(MIN_SLOPE, None), (None, None)], tol=1e-12).x
    return Sigmoid(float(slope) / spread, float(offset))


def _fit_path(
    family: Family, design: np.ndarray, labellings: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A family's coefficients at every setting, and the centre of the design that they apply to."""
    share = weights / weights.sum()
    centre, root = share @ design, np.sqrt(share)[:, None]
    return family.path(root * (design - centre), root * (labellings - share @ labellings), weights.sum()), centre


def _judge(held_out: np.ndarray, labellings: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each setting and labelling: the spread of the held-out scores, and the log of the weight that they earn.

    That weight is the root of their likelihood ratio against a constant. A clear winner takes all; when the inner
    folds cannot tell, near-equals share, which is steadier than picking one by luck.
    """
    share = weights / weights.sum()
    scores = held_out - (share @ held_out)[:, None]
    labels = labellings - share @ labellings
    spread = np.sqrt(share @ scores**2)
    spread[spread < 1e-12] = np.inf
    correlation = share @ (scores * labels) / spread / np.sqrt(share @ labels**2).clip(min=1e-12)
    return spread, -weights.sum() / 4 * np.log1p(-(correlation.clip(0, 0.999999) ** 2))
