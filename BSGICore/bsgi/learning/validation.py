"""Validation by patient: fitting the folds, calibrating their scores, and the figures that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bsgi import statistics
from bsgi.cohorts import Workers
from bsgi.core.files import plain
from bsgi.core.progress import silent
from bsgi.errors import BSGIError
from bsgi.learning.examples import Dataset
from bsgi.learning.folds import Split, assign_folds, patients_per_class, permute_labels, site_splits
from bsgi.learning.recipe import Fit, Recipe, TrainingRun
from bsgi.learning.thresholds import Thresholds, fit_calibration
from bsgi.learning.verdict import OWN, SITE_ONLY, Areas, areas_in_folds, judge, site_shares, widened
from bsgi.models.estimators import Chain, Step

FEWEST_SITES_TO_LEAVE_OUT = 3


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
    in_folds: Mapping[str, Areas] = field(default_factory=dict)  # of this model and of simpler ones
    site_left_out: np.ndarray | None = None  # scores from models that never saw the site; NaN where there is none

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
    classes = data.labels if data.classes is None else data.classes
    splits = plan.splits(classes, data.groups, rng, data.strata)
    everyone, tested = np.arange(len(data)), np.unique(np.concatenate([split.test for split in splits]))
    if plan.permutations:
        shuffled = permute_labels(classes[tested], data.groups[tested], plan.permutations, rng, data.strata[tested])
        permuted = np.zeros((len(data), plan.permutations), np.int8)
        permuted[tested] = shuffled == classes[data.labels.argmax()]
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
    held = replace(held_out(recipe, data, splits, fits), in_folds=_beside_baselines(recipe, data, splits, fits, run))
    if plan.by_site and data.strata.max() + 1 >= FEWEST_SITES_TO_LEAVE_OUT:
        held = replace(held, site_left_out=_without_each_site(recipe, replace(data, permuted=None), run)[tested])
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


def _beside_baselines(
    recipe: Recipe[Any], data: Dataset, splits: list[Split], fits: list[Fit], run: TrainingRun
) -> dict[str, Areas]:
    """Empty if there is no simpler model to compare."""
    baselines = recipe.baselines(replace(data, permuted=None))
    scores = {
        name: [fit.scores.ravel() for fit in fit_splits(*baseline, splits, run)] for name, baseline in baselines.items()
    }
    if data.has_sites:
        scores[SITE_ONLY] = [site_shares(data, split) for split in splits]
    if scores:
        scores[OWN] = [fit.scores.reshape(len(fit.scores), -1)[:, 0] for fit in fits]
    return {name: areas_in_folds(data, splits, own) for name, own in scores.items()}


def _without_each_site(recipe: Recipe[Any], data: Dataset, run: TrainingRun) -> np.ndarray:
    scores, splits = (
        np.full(len(data), np.nan),
        site_splits(data.labels, data.groups, data.strata, recipe.fewest_patients),
    )
    for split, fit in zip(splits, fit_splits(recipe, data, splits, run) if splits else (), strict=True):
        scores[split.test] = fit.scores.ravel()
    return scores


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
    # To compare with always giving the commoner class. The cut-off itself aims at balanced accuracy.
    metrics["accuracy_at_half"] = np.mean((held.probabilities > 0.5) == labels)
    verdict, chance_aurocs = judge([held])
    if held.data.permuted is not None:
        calibration = statistics.calibration(labels, held.probabilities, groups)
        metrics |= {name if "brier" in name else f"calibration_{name}": value for name, value in calibration.items()}
        bounds = widened(metrics["balanced_accuracy"], metrics["balanced_accuracy_ci95"], verdict["interval_widening"])
        metrics["balanced_accuracy_ci95"] = bounds
    return replace(found, metrics=plain(metrics | verdict)), chance_aurocs
