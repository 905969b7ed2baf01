"""Validation by patient: fitting the folds, calibrating their scores, and the figures that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bsgi import statistics
from bsgi.cohorts import Workers
from bsgi.core.files import plain
from bsgi.core.progress import silent
from bsgi.errors import BSGIError
from bsgi.learning.examples import Dataset
from bsgi.learning.folds import Split, assign_folds, patients_per_class, permute_labels
from bsgi.learning.recipe import Fit, Recipe, TrainingRun
from bsgi.learning.thresholds import Thresholds, fit_calibration
from bsgi.models.estimators import Chain, Step

ALPHA = 0.05


class Calibration(NamedTuple):
    curve: Step  # from a fit's score to the model's
    thresholds: Thresholds


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Examples with the answers of models that never saw their patients, averaged over the repeats."""

    data: Dataset
    folds: np.ndarray  # in the first repeat, from 0
    raw: np.ndarray  # (examples, 1 + permutations) uncalibrated scores: for the true labels, then for shuffled ones
    probabilities: np.ndarray
    calls: np.ndarray
    categories: np.ndarray  # as positions in the recipe's list
    notes: list[list[Any]]  # one from each repeat

    @property
    def scores(self) -> np.ndarray:
        """What the AUROC is of. The permutation test compares uncalibrated scores, so it must have those."""
        return self.probabilities if self.data.permuted is None else self.raw[:, 0]


@dataclass(frozen=True, eq=False)
class Validated:
    """One target's model, and how it did. `metrics` is its entry of `metrics.json`."""

    data: Dataset
    splits: list[Split]
    fit: Fit
    calibration: Calibration
    held_out: HeldOut
    chance_aurocs: np.ndarray  # one for each permutation
    figures: "statistics.Validation"
    metrics: dict[str, Any]

    def calibrated_step(self) -> Step:
        """From features to the model's score, where the estimator is a `Step`."""
        return Chain((self.fit.estimator, self.calibration.curve))


def train_target(recipe: Recipe[Any], data: Dataset, run: TrainingRun) -> Validated:
    """Validate `recipe` on `data`, and fit the model to save."""
    plan, rng = recipe.plan(data), np.random.default_rng(recipe.settings.seed)
    splits = plan.splits(data.labels, data.groups, rng)
    everyone, tested = np.arange(len(data)), np.unique(np.concatenate([split.test for split in splits]))
    if plan.permutations:
        permuted = np.zeros((len(data), plan.permutations), np.int8)
        permuted[tested] = permute_labels(data.labels[tested], data.groups[tested], plan.permutations, rng)
        data = replace(data, permuted=permuted)
    if plan.tested:
        (final,) = fits = fit_splits(recipe, data, splits, run)
        fitted_to = data.take(splits[0].train)
        method = f"one split by patient, with {len(plan.tested) / plan.folds:.0%} of the patients held out"
    else:
        on_all = [Split(everyone, everyone[:0])] if plan.refits else []
        *fits, final = recipe.combine(fit_splits(recipe, data, [*splits, *on_all], run))
        fitted_to = data
        repeats = f"{plan.repeats} × " if plan.repeats > 1 else ""
        method = f"{repeats}{len(splits) // plan.repeats}-fold cross-validation by patient"
    held = held_out(recipe, data, splits, fits)
    if final.inner_scores is None:
        calibration = _calibrate(recipe, held.raw[:, 0], held.data)
    else:
        calibration = _calibrate(recipe, final.inner_scores, fitted_to)
    figures, chance_aurocs = _figures(held, recipe.settings.seed)
    metrics = {**figures.metrics, "validation": method, "threshold": calibration.thresholds.cut_off, **final.details}
    return Validated(data, splits, final, calibration, held, chance_aurocs, figures, plain(metrics))


def fit_splits(recipe: Recipe[Any], data: Dataset, splits: Sequence[Split], run: TrainingRun) -> list[Fit]:
    """A network that trains in this process shows its loss as it goes. Any other lone fit uses the workers itself."""
    tasks, folds = list(enumerate(splits)), sum(len(split.test) > 0 for split in splits)
    if run.is_here if recipe.fits_in_turn else len(splits) == 1:
        return [_fit_split(recipe, data, run, folds, task) for task in tasks]
    fit = partial(_fit_split, recipe, data, replace(run, workers=Workers(1), progress=silent), folds)
    return run.map(fit, tasks, f"{data.target}: cross-validation", recipe.seconds_to_fit(data))


def held_out(recipe: Recipe[Any], data: Dataset, splits: Sequence[Split], fits: Sequence[Fit]) -> HeldOut:
    """No example helps to fit the curve or the thresholds that it is judged by."""
    order = np.argsort(tested := np.concatenate([split.test for split in splits]), kind="stable")
    held = data.take(np.unique(tested))

    def by_example(parts: Sequence[Any]) -> np.ndarray:
        """(examples, repeats, ...) from the folds' test rows."""
        joined = np.concatenate(parts)[order]
        return joined.reshape(len(held), -1, *joined.shape[1:])

    scores = [fit.scores.reshape(len(fit.scores), -1) for fit in fits]
    raw = by_example(scores).mean(axis=1)
    folds = by_example([np.full(len(split.test), number) for number, split in enumerate(splits)])[:, 0]
    if fits[0].inner_scores is None:
        answers = _answers_by_other_folds(recipe, held, raw[:, 0], folds)
    else:
        own = (_calibrate(recipe, fit.inner_scores, data.take(s.train)) for fit, s in zip(fits, splits, strict=True))
        answers = by_example([_answers(c, each[:, 0]) for c, each in zip(own, scores, strict=True)]).mean(axis=1)
    probabilities, cut_offs, *edges = answers.T
    notes = [note for fit in fits for note in fit.notes]
    notes_of = [[notes[at] for at in places] for places in order.reshape(len(held), -1)] if notes else []
    categories = np.sum([probabilities >= edge for edge in edges], axis=0)
    return HeldOut(held, folds, raw, probabilities, probabilities >= cut_offs, categories, notes_of)


def widened(value: float, bounds: Sequence[float], factor: float) -> tuple[float, ...]:
    """Stretch the interval of a share about its value, on the logit scale so that it stays within 0 and 1."""
    from scipy.special import expit, logit

    if factor == 1 or not 0 < value < 1:
        return tuple(bounds)
    return tuple(expit(logit(value) + factor * (logit(bounds) - logit(value))).tolist())


def _fit_split(recipe: Recipe[Any], data: Dataset, run: TrainingRun, count: int, task: tuple[int, Split]) -> Fit:
    number, split = task
    run = replace(run, fold=number, stage=f"Fold {number + 1} of {count}" if count > 1 else "Training")
    if not len(split.test):
        data, run = replace(data, permuted=None), replace(run, stage="Training on all")
    fit = recipe.fit(data.take(split.train), data.take(split.test), run)
    if not np.isfinite(fit.scores).all():
        raise BSGIError(f"{run.stage}: the model diverged, and its scores are not numbers. Try another seed.")
    if len(fit.scores) > 1 and np.ptp(fit.scores) < recipe.least_spread:
        raise BSGIError(
            f"{run.stage}: the network collapsed, and gives every case the same score. No model was saved. "
            "Check the labels; then try more cases, epochs or another seed, in a new folder."
        )
    return fit


def _calibrate(recipe: Recipe[Any], scores: Any, data: Dataset) -> Calibration:
    known = np.isfinite(scores)
    scores, labels, weights = scores[known], data.labels[known], data.weights[known]
    curve = fit_calibration(scores, labels, weights) if recipe.calibrates else Chain(())
    return Calibration(curve, recipe.thresholds(curve(scores), labels, weights))


def _answers(calibration: Calibration, scores: np.ndarray) -> np.ndarray:
    """For each score: its probability, the cut-off, and the categories' edges."""
    cut_off, edges = calibration.thresholds
    return np.column_stack(np.broadcast_arrays(calibration.curve(scores), cut_off, *edges))


def _answers_by_other_folds(recipe: Recipe[Any], held: Dataset, raw: np.ndarray, folds: np.ndarray) -> np.ndarray:
    if not folds.any():  # the patients who were held out once are dealt into folds for this alone
        folds = assign_folds(held.labels, held.groups, 5, np.random.default_rng(recipe.settings.seed))
    answers = _answers(_calibrate(recipe, raw, held), raw)  # stays only where the others lack a class
    for own in (folds == fold for fold in np.unique(folds)):
        if len(set(held.labels[~own])) == 2:
            answers[own] = _answers(_calibrate(recipe, np.where(own, np.nan, raw), held), raw[own])
    return answers


def _figures(held: HeldOut, seed: int) -> tuple["statistics.Validation", np.ndarray]:
    """Intervals allow for copies being alike, but the counts are of the table's own patients."""
    labels, groups = held.data.labels, held.data.groups
    found = statistics.validate(labels, held.scores, groups, calls=held.calls, seed=seed)
    negative, positive = patients_per_class(labels, held.data.patients)
    counts = {"patients": len(set(held.data.patients)), "positive_patients": positive, "negative_patients": negative}
    metrics: dict[str, Any] = found.metrics | counts
    # The fair rival of the commoner class, since a cut-off gives up accuracy for balance.
    metrics["accuracy_at_half"] = np.mean((held.probabilities > 0.5) == labels)
    chance_aurocs = np.empty(0)
    if held.data.permuted is not None:
        calibration = statistics.calibration(labels, held.probabilities, groups)
        metrics |= {name if "brier" in name else f"calibration_{name}": value for name, value in calibration.items()}
        chance_aurocs, p, widening = _permutation_test(held.raw, labels, held.data.permuted)
        metrics |= {"permutation_p": p, "permutations": len(chance_aurocs), "interval_widening": widening}
        for name in ("auroc", "balanced_accuracy"):
            metrics[f"{name}_ci95"] = widened(metrics[name], metrics[f"{name}_ci95"], widening)
    metrics["better_than_chance"] = metrics.get("permutation_p", 0) <= ALPHA and (metrics["auroc_ci95"][0] or 0) > 0.5
    return replace(found, metrics=plain(metrics)), chance_aurocs


def _permutation_test(raw: np.ndarray, labels: np.ndarray, permuted: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The AUROC under each permutation, the p-value, and the factor by which intervals must be widened.

    The usual intervals take scores as fixed, but each patient's label helped to score the others, so a cross-validated
    AUROC varies more than they allow. How much more is seen under the permutations: with and without fitting again.
    """
    fixed = _aurocs(permuted, raw[:, :1])
    refitted = _aurocs(permuted, raw[:, 1:]) if raw.shape[1] > 1 else fixed
    p = (1 + np.sum(refitted >= _aurocs(labels[:, None], raw[:, :1]) - 1e-12)) / (1 + len(refitted))
    return refitted, float(p), max(float(refitted.std() / fixed.std()), 1.0) if fixed.std() else 1.0


def _aurocs(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The AUROC of each column, from its rank sum."""
    from scipy.stats import rankdata

    positives = labels.sum(axis=0, dtype=float)
    rank_sums = (labels * rankdata(scores, axis=0)).sum(axis=0)
    return (rank_sums - positives * (positives + 1) / 2) / (positives * (len(labels) - positives))
