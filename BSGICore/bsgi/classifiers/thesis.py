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
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from bsgi.classifiers.estimators import Above, Chain, Columns, Fill, Mean, Scale, Sigmoid, Step
from bsgi.classifiers.from_sklearn import from_sklearn, unchecked
from bsgi.classifiers.learner import fit_calibration
from bsgi.classifiers.scaling import quantiles
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.validation import Dataset, HeldOut, Trained
from bsgi.cohorts import Workers, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.progress import Progress, silent
from bsgi.learning.folds import Split, assign_folds, patient_splits, patient_weights, permute_labels

FEATURE_COUNTS = (15, 25)
FOLD_COUNTS = (3, 5, 10, 15)
TEST_TENTHS = 3
VOTERS = 5
VOTE = "Vote of the best five"
METHOD = "one 70:30 split by patient; the configuration was chosen on the 70% and tested once on the 30%"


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


def fit_classifiers(x: np.ndarray, labels: np.ndarray, features: int, seed: int) -> dict[str, Step]:
    """The seven classifiers on the best `features` by F-test, each from raw features to a score of 0 to 1."""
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
            steps[name] = Chain((fill, scale, best, from_sklearn(classifier.fit(best(x), labels)), *squash))
    return steps


def train(data: Dataset, settings: ClassifierSettings, workers: Workers, progress: Progress = silent) -> Trained:
    rng = np.random.default_rng(settings.seed)
    # Tenths 1, 4 and 7: spread out, so that a small class is still shared 70:30.
    tested = np.isin(assign_folds(data.labels, data.patients, 10, rng), np.arange(TEST_TENTHS) * 3 + 1)
    split = Split(np.flatnonzero(~tested), np.flatnonzero(tested))
    grid = list(product(FEATURE_COUNTS, FOLD_COUNTS))
    outcomes = run_tasks(
        partial(_compare, data, split, settings.seed),
        grid,
        workers,
        stage=f"{data.target}: comparing classifiers",
        progress=progress,
        seconds_each=0.6 + 0.001 * len(data.x),
        seconds_to_start=2 * SECONDS_TO_START_WITHOUT_TORCH,
    )
    configurations = [configuration for outcome in outcomes for configuration in outcome.result()]
    table = [_table_row(each, data.labels[split.train], data.labels[split.test]) for each in configurations]
    best = int(np.argmax([row["validation_balanced_accuracy"] for row in table]))
    estimator = _refit(configurations[best], data, split.train, settings.seed)

    cutoff = data.prevalence(split.train)
    probabilities = estimator(data.x[split.test])
    permuted = permute_labels(data.labels[split.test], data.patients[split.test], settings.count("permutations"), rng)
    unmoved = np.broadcast_to(probabilities[:, None], permuted.shape)  # no test label reached the model
    held_out = HeldOut(split.test, probabilities, probabilities, probabilities > cutoff, permuted, unmoved)
    return Trained(estimator, cutoff, METHOD, [split], held_out, {"chosen": table[best], "comparison": table})


def _compare(data: Dataset, split: Split, seed: int, cell: tuple[int, int]) -> list[Configuration]:
    features, folds = cell
    x, labels = data.x[split.train], data.labels[split.train]
    inner = patient_splits(labels, data.patients[split.train], folds, np.random.default_rng([seed, folds]))
    validation: dict[str, np.ndarray] = {}
    tests: dict[str, list[np.ndarray]] = {}
    for fitted, left_out in inner:
        for name, step in fit_classifiers(x[fitted], labels[fitted], features, seed).items():
            validation.setdefault(name, np.zeros(len(x)))[left_out] = step(x[left_out])
            tests.setdefault(name, []).append(step(data.x[split.test]))
    voters = tuple(sorted(validation, key=lambda name: -_accuracy(validation[name], labels))[:VOTERS])
    validation[VOTE] = np.mean([validation[name] > 0.5 for name in voters], axis=0)
    tests[VOTE] = list(np.mean([np.array(tests[name]) > 0.5 for name in voters], axis=0))
    configurations = []
    for name, scores in validation.items():
        best_fold = int(np.argmax([_accuracy(scores[left_out], labels[left_out]) for _, left_out in inner]))
        configurations.append(Configuration(name, features, folds, scores, tests[name][best_fold], voters))
    return configurations


def _refit(chosen: Configuration, data: Dataset, rows: np.ndarray, seed: int) -> Step:
    steps = fit_classifiers(data.x[rows], data.labels[rows], chosen.features, seed)
    steps[VOTE] = Mean(tuple(Chain((steps[name], Above(0.5))) for name in chosen.voters))
    calibration = fit_calibration(chosen.validation_scores, data.labels[rows], patient_weights(data.patients[rows]))
    return Chain((steps[chosen.classifier], calibration))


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
