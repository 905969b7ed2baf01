"""The default learner: scale, try every classifier and setting in inner folds, and blend them by how they did.

It fits many labellings of the same rows at once. The first is the true one and the rest are its permutations.
"""

from dataclasses import dataclass

import numpy as np

from bsgi.classifiers.families import CoefficientPath, Family, all_families
from bsgi.learning.folds import patient_splits, patient_weights
from bsgi.learning.scaling import fit_scaler
from bsgi.models.estimators import Chain, Mean, Step

INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class BlendPart:
    """One family's share of a blend, with a column for each labelling."""

    family: Family
    coefficients: np.ndarray
    offsets: np.ndarray
    share: float  # of the true labelling's weight


@dataclass(frozen=True, eq=False)
class Blend:
    """Its scores are centred on zero whatever the share of positives, and have about unit spread."""

    scaler: Step
    parts: list[BlendPart]
    inner_scores: np.ndarray  # of the training rows under the true labelling, each from the folds without its patient

    def scores(self, x: np.ndarray) -> np.ndarray:
        """(cases, labellings)"""
        scaled = self.scaler(x)
        return np.mean([part.family.design(scaled) @ part.coefficients + part.offsets for part in self.parts], axis=0)

    def estimator(self) -> Step:
        """The true labelling's model, from raw features to a score."""
        members = (part.family.estimator(part.coefficients[:, 0], float(part.offsets[0])) for part in self.parts)
        return Chain((self.scaler, Mean(tuple(members))))

    def shares(self) -> dict[str, float]:
        return {part.family.name: part.share for part in self.parts}


def fit_blend(x: np.ndarray, labellings: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> Blend:
    """Fit raw features, which may have gaps, to (rows, labellings) zeros and ones. Each patient counts once."""
    weights = patient_weights(patients)
    scaler = fit_scaler(x)
    scaled = scaler(x)
    families = all_families(scaled)
    designs = [family.design(scaled) for family in families]
    inner = patient_splits(labellings[:, 0], patients, INNER_FOLDS, rng)
    folds = [(_Fitting(labellings[train], weights[train]), train, test) for train, test in inner]
    whole = _Fitting(labellings, weights)

    trials, spreads, evidence = [], [], []
    for family, design in zip(families, designs, strict=True):
        held_out = np.empty((family.settings, *labellings.shape))
        for fitting, train, test in folds:
            path, centre = fitting.path(family, design[train])
            held_out[:, test] = (design[test] - centre) @ path.basis @ path.coefficients
        spread, support = whole.judge(held_out)
        trials.append(held_out[:, :, 0] / spread[:, :1])
        spreads.append(spread)
        evidence.append(support - np.log(len(support)))  # families start level, however many settings they have

    best = np.max(np.concatenate(evidence), axis=0)
    total = np.exp(np.concatenate(evidence) - best).sum(axis=0)
    shares = [np.exp(support - best) / total for support in evidence]
    parts = []
    for family, design, share, spread in zip(families, designs, shares, spreads, strict=True):
        path, centre = whole.path(family, design)
        coefficients = path.basis @ np.einsum("scl,sl->cl", path.coefficients, len(families) * share / spread)
        parts.append(BlendPart(family, coefficients, -centre @ coefficients, float(share[:, 0].sum())))
    return Blend(scaler, parts, np.concatenate(shares)[:, 0] @ np.concatenate(trials))


class _Fitting:
    """Some rows' labellings, centred and carrying the roots of the rows' weights, as least squares needs them."""

    def __init__(self, labellings: np.ndarray, weights: np.ndarray) -> None:
        self._patients = weights.sum()
        self._share = weights / self._patients
        self._root = np.sqrt(self._share)[:, None]
        self._targets = self._root * (labellings - self._share @ labellings)

    def path(self, family: Family, design: np.ndarray) -> tuple[CoefficientPath, np.ndarray]:
        """A family's coefficients at every setting, and the centre of the design that they apply to."""
        centre = self._share @ design
        return family.path(self._root * (design - centre), self._targets, self._patients), centre

    def judge(self, held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each setting and labelling: the spread of the held-out scores, and the log of the weight that they earn.

        That weight is the root of their likelihood ratio against a constant. A clear winner takes all; when the inner
        folds cannot tell, near-equals share, which is steadier than picking one by luck.
        """
        scores = held_out - (self._share @ held_out)[:, None]
        scores *= self._root
        spread = np.sqrt(np.einsum("srl,srl->sl", scores, scores))
        spread[spread < 1e-12] = np.inf
        covariance = np.einsum("srl,rl->sl", scores, self._targets)
        correlation = covariance / spread / np.linalg.norm(self._targets, axis=0).clip(min=1e-12)
        return spread, -self._patients / 4 * np.log1p(-(correlation.clip(0, 0.999999) ** 2))
