from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import trim_mean
from sklearn.kernel_ridge import KernelRidge as ReferenceKernelRidge
from sklearn.linear_model import LogisticRegression, Ridge as ReferenceRidge
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from bsgi.classifiers import families, training
from bsgi.classifiers.learner import fit_blend
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.learning.folds import patient_splits, permute_labels
from bsgi.learning.scaling import quantiles
from bsgi.learning.thresholds import fit_calibration
from bsgi.learning.validation import fit_splits, held_out
from bsgi.models.estimators import Sigmoid
from builders.training import HERE, dataset


def cross_validate(data, splits):
    recipe = training.ClassifierRecipe(ClassifierSettings())
    return held_out(recipe, data, splits, fit_splits(recipe, data, splits, HERE))


def noise(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng.integers(0, 2, rows)


def fitted_path(family, x, y):
    design = family.design(x)
    centred = (design - design.mean(axis=0)) / np.sqrt(len(x))
    basis, coefficients = family.path(centred, (y - y.mean())[:, None] / np.sqrt(len(x)), len(x))
    path = coefficients[:, :, 0] @ basis.T
    return [family.estimator(each, -design.mean(axis=0) @ each) for each in path], (centred**2).sum()


@pytest.mark.parametrize("columns", [10, 90])
def test_the_ridge_path_is_scikit_learns(columns):
    x, y = noise(60, columns)
    new = noise(9, columns, seed=1)[0]
    path, variance = fitted_path(families.Ridge(x), x, y)
    for penalty, estimator in zip(families.PENALTIES, path, strict=True):
        reference = ReferenceRidge(alpha=penalty * variance).fit(x, y)
        np.testing.assert_allclose(estimator(new) + y.mean(), reference.predict(new), atol=1e-8)


def test_the_kernel_path_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(families, "stand_ins", lambda x, count: x)
    x, y = noise(60, 10)
    new = noise(9, 10, seed=1)[0]
    path, variance = fitted_path(families.KernelRidge(x), x, y)
    gamma = 1 / x.var(axis=0).sum()
    centre = KernelCenterer().fit(rbf_kernel(x, gamma=gamma)).transform
    for penalty, estimator in zip(families.PENALTIES, path, strict=True):
        reference = ReferenceKernelRidge(alpha=penalty * variance, kernel="precomputed")
        reference.fit(centre(rbf_kernel(x, gamma=gamma)), y - y.mean())
        np.testing.assert_allclose(estimator(new), reference.predict(centre(rbf_kernel(new, x, gamma))), atol=1e-7)


@pytest.mark.parametrize("columns", [12, 150])
def test_labellings_fitted_together_equal_each_fitted_alone(columns, monkeypatch):
    x, y = noise(50, columns)
    patients = np.arange(50)
    splits = patient_splits(y, patients, 2, np.random.default_rng(0))
    data = replace(dataset(x, y), permuted=permute_labels(y, patients, 5, np.random.default_rng(0)))
    together = cross_validate(data, splits)
    monkeypatch.setattr(training, "_LABELLINGS_AT_ONCE", 1)
    alone = cross_validate(data, splits)
    np.testing.assert_allclose(alone.raw, together.raw, atol=1e-4)


def test_nothing_about_a_test_row_reaches_the_model_that_scores_it():
    x, y = noise(60, 12)
    patients = np.arange(60)
    split = patient_splits(y, patients, 3, np.random.default_rng(0))[0]
    other_x, other_y = x.copy(), y.copy()
    other_x[split.test[1:]] *= 100
    other_y[split.test] ^= 1
    before, after = (cross_validate(dataset(*data), [split]) for data in ((x, y), (other_x, other_y)))
    assert after.probabilities[0] == pytest.approx(before.probabilities[0], abs=1e-12)


def test_the_saved_estimator_is_the_blend():
    x, y = noise(60, 12)
    x[::7, 3] = np.nan
    blend = fit_blend(x, y[:, None], np.arange(60), np.random.default_rng(0))
    np.testing.assert_allclose(blend.estimator()(x), blend.scores(x)[:, 0], atol=1e-10)
    assert sum(blend.shares().values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("columns", "signal", "winner"),
    [
        (100, lambda x: x[:, 3], "Sparse additive model"),
        (100, lambda x: np.abs(x[:, 3]) - 0.7, "Sparse additive model"),
        (4, lambda x: x[:, 0] * x[:, 1], "Gaussian kernel ridge"),
    ],
)
def test_the_classifier_that_suits_the_signal_wins(columns, signal, winner):
    x, _ = noise(600, columns)
    y = (signal(x) > 0).astype(int)
    blend = fit_blend(x[:150], y[:150, None], np.arange(150), np.random.default_rng(0))
    assert blend.shares()[winner] > 0.9
    assert roc_auc_score(y[150:], blend.estimator()(x[150:])) > 0.9


def test_calibration_is_logistic_regression_that_never_falls():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=300)
    scores /= scores.std()
    labels = (rng.random(300) < Sigmoid(1.5, -1)(scores)).astype(int)
    reference = LogisticRegression(C=4, tol=1e-10).fit(scores[:, None], labels).predict_proba(scores[:, None])[:, 1]
    np.testing.assert_allclose(fit_calibration(scores, labels, np.ones(300))(scores), reference, atol=1e-5)
    np.testing.assert_allclose(fit_calibration(-scores, labels, np.ones(300))(scores), labels.mean(), atol=0.01)


def test_quantiles_pass_over_gaps():
    x, _ = noise(100, 5)
    x[::2, 1], x[1:, 2] = np.nan, np.nan
    np.testing.assert_allclose(quantiles(x, [0.5])[0], [trim_mean(each[np.isfinite(each)], 0.4) for each in x.T])
    assert quantiles(np.full((4, 1), np.nan), [0.5]) == 0
