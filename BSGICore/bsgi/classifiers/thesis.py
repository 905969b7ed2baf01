"""The recipe of Willemse's thesis: seven classifiers and their vote, over its grid of feature counts and folds."""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from bsgi.classifiers.from_sklearn import from_sklearn, pooled_trees, unchecked
from bsgi.learning.examples import Dataset
from bsgi.learning.folds import patient_splits
from bsgi.learning.recipe import Fit, TrainingRun
from bsgi.learning.scaling import quantiles, stand_ins
from bsgi.models.estimators import Above, Affine, Chain, Columns, Fill, Mean, Radial, Scale, Sigmoid, Step

FEATURE_COUNTS = (15, 25)
FOLD_COUNTS = (3, 5, 10, 15)
VOTERS = 5
_IMITATED_POINTS, _MOST_STAND_INS = 4000, 400
VOTE = "Vote of the best five"


@dataclass(frozen=True, eq=False)
class Configuration:
    """One cell of the grid. Its scores run from 0 to 1, and above a half is a positive call."""

    classifier: str
    features: int
    folds: int
    validation_scores: np.ndarray  # of the training rows, each from the fold that left it out
    test_scores: np.ndarray  # from the fold's model that validated best
    voters: tuple[str, ...]


def classifiers(features: int, rows: int, seed: int) -> dict[str, Any]:
    """As published. On standardised features, scikit-learn's default width for the SVM is 1 / features."""
    return {
        "Logistic regression": LogisticRegression(solver="liblinear", random_state=seed),
        "Random forest": RandomForestClassifier(50, random_state=seed),
        "Gaussian naive Bayes": GaussianNB(),
        "Linear discriminant": LinearDiscriminantAnalysis(solver="svd"),
        "Decision tree": DecisionTreeClassifier(max_depth=15, random_state=seed),
        "Support vector machine": SVC(kernel="rbf", gamma=1 / features),
        "Nearest neighbours": KNeighborsClassifier(min(5, rows)),
    }


def fit_classifiers(
    x: np.ndarray, labels: np.ndarray, features: int, seed: int, to_save: bool = False
) -> dict[str, Step]:
    """The seven classifiers on the best `features` by F-test, each from raw features to a score of 0 to 1.

    As published, four of them keep training rows. Those that are `to_save` keep none.
    """
    fill = Fill(quantiles(x, [0.5])[0])
    x = fill(x)
    scale = Scale(x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1))
    x = scale(x)
    # The warnings are about constant and collinear features, which radiomics has.
    with warnings.catch_warnings(action="ignore"), unchecked():
        strength = np.nan_to_num(f_classif(x, labels)[0], nan=-1)
        best = Columns(np.sort(np.argsort(-strength, kind="stable")[:features]))
        steps: dict[str, Step] = {}
        for name, classifier in classifiers(len(best.kept), len(x), seed).items():
            squash = (Sigmoid(),) if isinstance(classifier, SVC) else ()
            fitted = from_sklearn(classifier.fit(best(x), labels))
            if to_save and isinstance(classifier, SVC | KNeighborsClassifier):
                fitted = _imitation(fitted, best(x), seed)
            elif to_save and isinstance(classifier, DecisionTreeClassifier | RandomForestClassifier):
                fitted = pooled_trees(classifier, best(x), labels)
            steps[name] = Chain((fill, scale, best, fitted, *squash))
    return steps


def _imitation(original: Step, x: np.ndarray, seed: int) -> Step:
    """Gaussian similarities to stand-ins, weighted to answer as `original` does at and between the rows."""
    rng = np.random.default_rng(seed)
    first, second = x[rng.integers(len(x), size=(2, _IMITATED_POINTS))]
    points = first + rng.uniform(0, 0.5, (_IMITATED_POINTS, 1)) * (second - first)
    similarity = Radial(stand_ins(x, min(len(x), _MOST_STAND_INS)), 0.5 / x.shape[1])
    ridge = Ridge(alpha=0.1).fit(similarity(points), original(points))
    return Chain((similarity, Affine(ridge.coef_, float(ridge.intercept_))))


def best_configuration(train: Dataset, test: Dataset, seed: int, run: TrainingRun) -> Fit:
    """The cell of the grid that validates best, fitted to all of `train`. The labels of `test` only fill the table."""
    grid = list(product(FEATURE_COUNTS, FOLD_COUNTS))
    stage, seconds = f"{train.target}: comparing classifiers", 0.6 + 0.001 * len(train)
    configurations = [
        each for cell in run.map(partial(_compare, train, test, seed), grid, stage, seconds) for each in cell
    ]
    table = [_table_row(each, train.labels, test.labels) for each in configurations]
    best = int(np.argmax([row["validation_balanced_accuracy"] for row in table]))
    chosen = configurations[best]
    steps = fit_classifiers(train.x, train.labels, chosen.features, seed, to_save=True)
    steps[VOTE] = Mean(tuple(Chain((steps[name], Above(0.5))) for name in chosen.voters))
    estimator, details = steps[chosen.classifier], {"chosen": table[best], "comparison": table}
    return Fit(estimator, estimator(test.x), chosen.validation_scores, details=details)


def _compare(train: Dataset, test: Dataset, seed: int, cell: tuple[int, int]) -> list[Configuration]:
    features, folds = cell
    x, labels = train.x, train.labels
    inner = patient_splits(labels, train.groups, folds, np.random.default_rng([seed, folds]))
    validation: dict[str, np.ndarray] = {}
    tests: dict[str, list[np.ndarray]] = {}
    for fitted, left_out in inner:
        for name, step in fit_classifiers(x[fitted], labels[fitted], features, seed).items():
            validation.setdefault(name, np.zeros(len(x)))[left_out] = step(x[left_out])
            tests.setdefault(name, []).append(step(test.x))
    voters = tuple(sorted(validation, key=lambda name: -_accuracy(validation[name], labels))[:VOTERS])
    validation[VOTE] = np.mean([validation[name] > 0.5 for name in voters], axis=0)
    tests[VOTE] = list(np.mean([np.array(tests[name]) > 0.5 for name in voters], axis=0))
    configurations = []
    for name, scores in validation.items():
        best_fold = int(np.argmax([_accuracy(scores[left_out], labels[left_out]) for _, left_out in inner]))
        configurations.append(Configuration(name, features, folds, scores, tests[name][best_fold], voters))
    return configurations


def _table_row(configuration: Configuration, validation_labels: np.ndarray, test_labels: np.ndarray) -> dict[str, Any]:
    row = {name: getattr(configuration, name) for name in ("classifier", "features", "folds")}
    for part, scores, labels in (
        ("validation", configuration.validation_scores, validation_labels),
        ("test", configuration.test_scores, test_labels),
    ):
        specificity, sensitivity = (_accuracy(scores[labels == label], label) for label in (0, 1))
        row[f"{part}_accuracy"] = _accuracy(scores, labels)
        row[f"{part}_balanced_accuracy"] = (sensitivity + specificity) / 2
    return row | {"test_sensitivity": sensitivity, "test_specificity": specificity}


def _accuracy(scores: np.ndarray, labels: np.ndarray | int) -> float:
    return float(np.mean((scores > 0.5) == labels))
