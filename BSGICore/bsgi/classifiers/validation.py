"""What a recipe is given for one target, and what it gives back."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bsgi.classifiers.estimators import Step
from bsgi.learning.folds import Split, patient_weights


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labelled rows of one target."""

    target: str
    names: list[str]
    x: np.ndarray  # (rows, features), NaN where missing
    labels: np.ndarray
    patients: np.ndarray  # a number a row; patients who share a near-copy have the same

    def only(self, name: str) -> "Dataset":
        return replace(self, names=[name], x=self.x[:, [self.names.index(name)]])

    def prevalence(self, rows: np.ndarray | slice = slice(None)) -> float:
        return float(np.average(self.labels[rows], weights=patient_weights(self.patients[rows])))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Answers for `rows` from models that never saw their patients, averaged over the repeats."""

    rows: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    calls: np.ndarray  # whether the probability exceeded the share of positives in training
    permuted_labels: np.ndarray  # (rows, permutations)
    permuted_scores: np.ndarray  # the scores, had those been the labels


@dataclass(frozen=True, eq=False)
class Trained:
    estimator: Step  # from raw features to a probability
    cutoff: float
    method: str
    splits: list[Split]
    held_out: HeldOut
    details: dict[str, Any] = field(default_factory=dict)  # JSON-ready, for the metrics
