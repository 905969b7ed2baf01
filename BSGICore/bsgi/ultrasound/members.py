"""The three kinds of voter in the `interlenghi` recipe, each fitted on eight folds and tuned on a ninth."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
import sklearn
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from bsgi.classifiers.estimators import Above, Affine, Chain, Neighbours, Step
from bsgi.classifiers.from_sklearn import from_sklearn

_COMPONENTS = (7, 12, 17)  # the paper's machines kept 7 to 17
_CANDIDATE_COMPONENTS = 30
_COSTS = (0.001, 0.003, 0.01, 0.03, 0.1)  # the paper's were 0.001 to 0.018
_NEIGHBOURS = (3, 5, 9, 15)
_TREES, _DEPTHS = 25, (3, 6)

Rows = tuple[np.ndarray, np.ndarray]  # standardised features and their labels


@dataclass(frozen=True, eq=False)
class Member:
    vote: Step  # 1 for malignant
    tuning_accuracy: float  # balanced
    relevance: np.ndarray  # of each feature


def fit_forest(train: Rows, tune: Rows, seed: int) -> Member:
    def candidate(depth: int) -> tuple[Step, np.ndarray]:
        forest = RandomForestClassifier(_TREES, max_depth=depth, class_weight="balanced", random_state=seed).fit(*train)
        return Chain((from_sklearn(forest), Above(0.5))), forest.feature_importances_

    return _best(map(candidate, _DEPTHS), tune)


def fit_svm(train: Rows, tune: Rows, seed: int) -> Member:
    axes, centre = _ranked_components(*train)

    def candidate(count: int, cost: float) -> tuple[Step, np.ndarray]:
        points = (train[0] - centre) @ axes[:, :count]
        machine = SVC(kernel="linear", C=cost, class_weight="balanced").fit(points, train[1])
        weights = axes[:, :count] @ machine.coef_[0]
        return Chain((Affine(weights, float(machine.intercept_[0] - centre @ weights)), Above(0.0))), np.abs(weights)

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return _best((candidate(*choice) for choice in product(_COMPONENTS, _COSTS)), tune)


def fit_neighbours(train: Rows, tune: Rows, seed: int) -> Member:
    axes, centre = _ranked_components(*train)

    def candidate(count: int, neighbours: int) -> tuple[Step, np.ndarray]:
        project = Affine(axes[:, :count], -centre @ axes[:, :count])
        nearest = Neighbours(project(train[0]).astype(np.float32), train[1].astype(np.int8), neighbours)
        # The paper's classes were of equal size; the share of cancers stands in for its one half.
        return Chain((project, nearest, Above(float(train[1].mean())))), np.abs(axes[:, :count]).mean(axis=1)

    return _best((candidate(*choice) for choice in product(_COMPONENTS, _NEIGHBOURS)), tune)


KINDS: dict[str, Callable[[Rows, Rows, int], Member]] = {
    "random forest": fit_forest,
    "support vector machine": fit_svm,
    "nearest neighbours": fit_neighbours,
}


def _ranked_components(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal axes as columns, by falling Fisher discriminant ratio, and the centre that they pass through."""
    centre = x.mean(axis=0)
    axes = np.linalg.svd(x - centre, full_matrices=False).Vh[:_CANDIDATE_COMPONENTS].T
    benign, malignant = ((x[labels == label] - centre) @ axes for label in (0, 1))
    ratio = (benign.mean(axis=0) - malignant.mean(axis=0)) ** 2 / (benign.var(axis=0) + malignant.var(axis=0) + 1e-12)
    return axes[:, np.argsort(-ratio, kind="stable")], centre


def _best(candidates: Iterable[tuple[Step, np.ndarray]], tune: Rows) -> Member:
    """Of equally good candidates the first, which is the simplest."""
    x, labels = tune

    def accuracy(vote: Step) -> float:
        right = vote(x) == labels
        return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))

    members = (Member(vote, accuracy(vote), relevance) for vote, relevance in candidates)
    return max(members, key=lambda member: member.tuning_accuracy)
