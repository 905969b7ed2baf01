"""Turning what scikit-learn has fitted into steps that are data."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from bsgi.learning.scaling import FEWEST_POOLED
from bsgi.models.estimators import Affine, Chain, GaussianBayes, Neighbours, Radial, Sigmoid, Step, Trees

_THRESHOLD_STEP = 0.05  # of a standard deviation


def unchecked() -> AbstractContextManager[None]:
    """For hundreds of small fits to filled features, where scikit-learn's checks take as long as the fitting."""
    return config_context(assume_finite=True, skip_parameter_validation=True)


def from_sklearn(fitted: Any) -> Step:
    """A step that gives an SVM's decision value, or else the probability of class 1."""
    match fitted:
        case LogisticRegression() | LinearDiscriminantAnalysis():
            return Chain((Affine(np.array(fitted.coef_[0]), float(fitted.intercept_[0])), Sigmoid()))
        case SVC(kernel="rbf", gamma=float()):
            similarity = Radial(fitted.support_vectors_, fitted.gamma)
            return Chain((similarity, Affine(fitted.dual_coef_[0], float(fitted.intercept_[0]))))
        case GaussianNB():
            return Chain((GaussianBayes(fitted.theta_, fitted.var_, fitted.class_prior_), Sigmoid()))
        case KNeighborsClassifier(weights="uniform", effective_metric_="euclidean"):
            return Neighbours(fitted._fit_X, fitted._y.astype(np.int8), fitted.n_neighbors)
        case DecisionTreeClassifier() | RandomForestClassifier():
            return _trees(fitted)
    raise TypeError(f"{fitted!r} cannot be saved as data.")


def pooled_trees(classifier: Any, x: np.ndarray, labels: np.ndarray) -> Trees:
    """A tree or a forest, fitted to standardised rows, in which no leaf and no threshold is one patient's."""
    trees = _trees(classifier.set_params(min_samples_leaf=FEWEST_POOLED).fit(x, labels))
    return replace(trees, threshold=np.rint(trees.threshold / _THRESHOLD_STEP) * _THRESHOLD_STEP)


def _trees(fitted: Any) -> Trees:
    trees = [member.tree_ for member in getattr(fitted, "estimators_", [fitted])]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    children = np.where(children < 0, np.arange(len(children))[:, None], children + np.repeat(roots, sizes)[:, None])
    return Trees(
        roots=roots.astype(np.int32),
        feature=np.concatenate([tree.feature.clip(min=0) for tree in trees]).astype(np.int32),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        children=children.astype(np.int32),
        value=np.concatenate([tree.value[:, 0, 1] for tree in trees]),
        depth=max(int(tree.max_depth) for tree in trees),
    )
