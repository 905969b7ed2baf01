"""Nested cross-validation of the default recipe. Scaling, calibration and thresholds are all set in the fold."""

from functools import partial

import numpy as np

from bsgi.classifiers.settings import ClassifierSettings
from bsgi.cohorts import Workers, run_tasks
from bsgi.core.progress import Progress
from bsgi.learning.folds import Split, patient_splits
from bsgi.ultrasound.dataset import Masses, Trained
from bsgi.ultrasound.learner import Fitted, fit


def train(masses: Masses, settings: ClassifierSettings, workers: Workers, progress: Progress) -> Trained:
    """A mass's held-out score is its mean over the repeats, and its category the median, the higher if tied."""
    rng, count = np.random.default_rng(settings.seed), len(masses.labels)
    folds, repeats = settings.count("folds"), settings.count("repeats")
    splits = patient_splits(masses.labels, masses.groups, folds, rng, repeats)
    stage, seconds = "Validating", count / 2000
    outcomes = run_tasks(
        partial(_held_out, masses), splits, workers, stage=stage, progress=progress, seconds_each=seconds
    )
    answers = np.concatenate([outcome.result() for outcome in outcomes])
    by_mass = answers[np.argsort(np.concatenate([split.test for split in splits]), kind="stable")]
    scores, categories = by_mass.reshape(count, repeats, 2).T
    whole = _fit_rows(masses, np.arange(count))
    return Trained(
        estimator=whole.estimator,
        thresholds=whole.thresholds,
        scores=scores.mean(axis=0),
        categories=np.quantile(categories, 0.5, axis=0, method="higher").astype(int),
        threshold_scores=whole.inner_scores,
        validation=f"{repeats} × {folds}-fold by patient, with leave-one-patient-out inside each fold",
    )


def _held_out(masses: Masses, split: Split) -> np.ndarray:
    fitted = _fit_rows(masses, split.train)
    scores = fitted.estimator(masses.x[split.test, 0])
    return np.column_stack([scores, fitted.thresholds.categories(scores)])


def _fit_rows(masses: Masses, rows: np.ndarray) -> Fitted:
    return fit(masses.x[rows], masses.names, masses.labels[rows], masses.aims[rows], masses.groups[rows])
