"""The default learner: scale, try every classifier and setting in inner folds, and blend them by how they did.

It fits many labellings of the same rows at once. The first is the true one and the rest are its permutations.
"""

from dataclasses import dataclass

import numpy as np

from bsgi.classifiers.families import CoefficientPath, Family, all_families
from bsgi.learning.folds import patient_splits, patient_weights
from bsgi.learning.scaling import FEWEST_POOLED, fit_scaler
from bsgi.models.estimators import Chain, Mean, Scale, Step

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
    site_offsets: np.ndarray  # (sites, labellings) to add to `scores`; `inner_scores` has them already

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


def fit_blend(
    x: np.ndarray,
    labellings: np.ndarray,
    patients: np.ndarray,
    rng: np.random.Generator,
    sites: np.ndarray | None = None,
    clinical_count: int = 0,
) -> Blend:
    """Fit raw features, which may have gaps, to (rows, labellings) zeros and ones. Each patient counts once.

    Only differences within `sites`, which are numbers from 0, are learnt. The last columns may be clinical variables.
    """
    weights, sites = patient_weights(patients), np.zeros(len(x), int) if sites is None else sites
    scaler = _with_clinical_weight(fit_scaler(x), x.shape[1], clinical_count)
    scaled = scaler(x)
    families = all_families(scaled)
    designs = [family.design(scaled) for family in families]
    inner = patient_splits(labellings[:, 0], patients, INNER_FOLDS, rng, sites=sites)
    # The inner folds only weigh the settings, so single precision is enough, and it halves their time.
    folds = [
        (_Fitting(labellings[train], weights[train], sites[train], np.float32), train, test) for train, test in inner
    ]
    whole = _Fitting(labellings, weights, sites, np.float64)

    trials, spreads, evidence, separations = [], [], [], []
    for family, design in zip(families, designs, strict=True):
        held_out, single = np.empty((family.settings, *labellings.shape), np.float32), design.astype(np.float32)
        for fitting, train, test in folds:
            path, centre = fitting.path(family, single[train])
            held_out[:, test] = (single[test] - centre) @ path.basis @ path.coefficients
        spread, support, separation = whole.judge(held_out)
        trials.append(held_out[:, :, 0] / spread[:, :1])
        spreads.append(spread)
        separations.append(separation)
        evidence.append(support - np.log(len(support)))  # families start level, however many settings they have

    best = np.max(np.concatenate(evidence), axis=0)
    total = np.exp(np.concatenate(evidence) - best).sum(axis=0)
    shares = [np.exp(support - best) / total for support in evidence]
    parts, site_means = [], []
    for family, design, share, spread in zip(families, designs, shares, spreads, strict=True):
        path, centre = whole.path(family, design)
        coefficients = path.basis @ np.einsum("scl,sl->cl", path.coefficients, len(families) * share / spread)
        parts.append(BlendPart(family, coefficients, -centre @ coefficients, float(share[:, 0].sum())))
        site_means.append(whole.of_site @ (design - centre) @ coefficients)
    # Harmonising also removes a true difference: a site with more positives should score higher. The offsets restore
    # as much of it as the site's share of positives explains. They are zero if nothing was learnt.
    separation = (np.concatenate(shares) * np.concatenate(separations)).sum(axis=0).clip(min=0)
    offsets = separation * whole.excess_positives - np.mean(site_means, axis=0)
    offsets[(np.bincount(sites, weights) < FEWEST_POOLED) | (not sites.any())] = 0
    return Blend(scaler, parts, np.concatenate(shares)[:, 0] @ np.concatenate(trials) + offsets[sites, 0], offsets)


def _with_clinical_weight(scaler: Step, columns: int, clinical: int) -> Step:
    """A few clinical variables weigh as much as all the features together, or they would be lost among them."""
    if not 0 < clinical < columns - clinical:
        return scaler
    spreads = np.repeat([1, np.sqrt(clinical / (columns - clinical))], [columns - clinical, clinical])
    return Chain((scaler, Scale(np.zeros(columns), spreads)))


class _Fitting:
    """Some rows' labellings, centred in each site and carrying the roots of the weights, for least squares."""

    def __init__(self, labellings: np.ndarray, weights: np.ndarray, sites: np.ndarray, precision: type) -> None:
        self._patients = float(weights.sum())
        self._share = (weights / self._patients).astype(precision)
        self._root = np.sqrt(self._share)[:, None]
        members = (sites == np.arange(sites.max() + 1)[:, None]) * self._share
        self.of_site = members / members.sum(axis=1, keepdims=True).clip(min=1e-12)  # takes each site's mean
        labellings = labellings.astype(precision)
        positives = self.of_site @ labellings
        self.excess_positives = positives - self._share @ labellings
        self._targets = self._root * (labellings - positives[sites])

    def path(self, family: Family, design: np.ndarray) -> tuple[CoefficientPath, np.ndarray]:
        """A family's coefficients at every setting, and the centre of the design that they apply to."""
        centre = self._share @ design
        return family.path(self._root * (design - centre), self._targets, self._patients), centre

    def judge(self, held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By setting and labelling: the held-out scores' spread, their log weight, and the classes' gap in spreads.

        That weight is the root of their likelihood ratio against a constant. A clear winner takes all; when the inner
        folds cannot tell, near-equals share, which is steadier than picking one by luck.
        """
        scores = held_out - (self._share.astype(held_out.dtype) @ held_out)[:, None]
        scores *= self._root.astype(scores.dtype)
        spread = np.sqrt(np.einsum("srl,srl->sl", scores, scores)).astype(float)
        spread[spread < 1e-12] = np.inf
        covariance = np.einsum("srl,rl->sl", scores, self._targets.astype(scores.dtype))
        deviation = np.linalg.norm(self._targets, axis=0).clip(min=1e-6)
        correlation = covariance / spread / deviation
        support = -self._patients / 4 * np.log1p(-(correlation.clip(0, 0.999999) ** 2))
        return spread, support, correlation / deviation
