"""The default recipe: repeated nested cross-validation by patient, rerun in full for every permutation."""

from functools import partial

import numpy as np

from bsgi.classifiers.learner import INNER_FOLDS, fit_blend
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.validation import Dataset, HeldOut, Trained
from bsgi.cohorts import Workers, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.progress import Progress, silent
from bsgi.learning.folds import Split, patient_splits, permute_labels

_LABELLINGS_AT_ONCE = 200  # bounds the memory


def train(data: Dataset, settings: ClassifierSettings, workers: Workers, progress: Progress = silent) -> Trained:
    rng = np.random.default_rng(settings.seed)
    folds, repeats = min(settings.count("folds"), len(np.unique(data.patients))), settings.count("repeats")
    splits = patient_splits(data.labels, data.patients, folds, rng, repeats)
    permuted = permute_labels(data.labels, data.patients, settings.count("permutations"), rng)
    held_out = cross_validate(data, splits, permuted, settings.seed, workers, progress)
    final = fit_blend(data.x, data.labels[:, None], data.patients, rng)
    method = (
        f"{repeats} × {folds}-fold cross-validation by patient, "
        f"with scaling, selection, tuning and the choice of classifier in {INNER_FOLDS} inner folds"
    )
    return Trained(final.estimator(), data.prevalence(), method, splits, held_out, {"classifiers": final.shares()})


def cross_validate(
    data: Dataset,
    splits: list[Split],
    permuted: np.ndarray,
    seed: int,
    workers: Workers,
    progress: Progress = silent,
) -> HeldOut:
    """Fit the default learner on each split, to the true labels and to (rows, permutations) `permuted`."""
    labellings = np.column_stack([data.labels, permuted]).astype(np.int8)
    seconds = (0.02 + 1.5e-4 * len(data.x) + 1.5e-4 * len(data.names)) * max(labellings.shape[1] / 200, 0.2)
    outcomes = run_tasks(
        partial(_score_split, data, labellings, seed),
        list(enumerate(splits)),
        workers,
        stage=f"{data.target}: cross-validation",
        progress=progress,
        seconds_each=seconds,
        seconds_to_start=SECONDS_TO_START_WITHOUT_TORCH,
    )
    scores, probabilities = np.zeros(labellings.shape), np.zeros(len(labellings))
    cutoffs, times = np.zeros(len(labellings)), np.zeros(len(labellings))
    for outcome, (fitted, test) in zip(outcomes, splits, strict=True):
        split_scores, split_probabilities = outcome.result()
        scores[test] += split_scores
        probabilities[test] += split_probabilities
        cutoffs[test] += data.prevalence(fitted)
        times[test] += 1
    rows = np.flatnonzero(times)
    scores = scores[rows] / times[rows, None]
    calls = (probabilities > cutoffs)[rows]
    return HeldOut(rows, scores[:, 0], probabilities[rows] / times[rows], calls, permuted[rows], scores[:, 1:])


def _score_split(
    data: Dataset, labellings: np.ndarray, seed: int, task: tuple[int, Split]
) -> tuple[np.ndarray, np.ndarray]:
    """The test rows' scores under each labelling, and their probabilities under the true one."""
    number, (fitted, test) = task
    scores = []
    for start in range(1, max(labellings.shape[1], 2), _LABELLINGS_AT_ONCE):
        # The true labels lead every batch and the seed is the same, so all batches get the same inner folds.
        batch = np.hstack([labellings[fitted, :1], labellings[fitted, start : start + _LABELLINGS_AT_ONCE]])
        blend = fit_blend(data.x[fitted], batch, data.patients[fitted], np.random.default_rng([seed, number]))
        scores.append(blend.scores(data.x[test])[:, 0 if start == 1 else 1 :])
    return np.hstack(scores), blend.calibration(scores[0][:, 0])
