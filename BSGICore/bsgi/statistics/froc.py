"""Finding lesions: sensitivity, false marks a view, Dice and the FROC curve, with intervals by patient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bsgi.statistics.bootstrap import RESAMPLES, percentiles
from bsgi.statistics.comparisons import dice_summary
from bsgi.statistics.delong import z_test
from bsgi.statistics.proportions import proportion
from bsgi.statistics.sample import Figures

FALSE_MARK_RATES = (0.05, 0.1, 0.25, 0.5, 1.0, 2.0)
_BATCH = 50


@dataclass(frozen=True, eq=False)
class Detections:
    """What one model found. Patients are numbered from 0."""

    lesion_patients: np.ndarray
    lesion_scores: np.ndarray  # of each true lesion's best mark; minus infinity for a miss
    dice: np.ndarray  # of each true lesion; 0 for a miss, and NaN where the truth is only a box
    false_patients: np.ndarray
    false_scores: np.ndarray
    views: np.ndarray  # how many of each patient were searched

    @property
    def found(self) -> np.ndarray:
        return self.lesion_scores > -np.inf

    def by_patient(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each figure is one sum over another. These are each patient's parts of both."""
        size, drawn = len(self.views), np.isfinite(self.dice)
        summed = partial(np.bincount, self.lesion_patients, minlength=size)
        return {
            "sensitivity": (summed(self.found), summed()),
            "false_marks_per_view": (np.bincount(self.false_patients, minlength=size), self.views),
            "dice": (summed(np.nan_to_num(self.dice)), summed(drawn)),
        }


def lesion_figures(found: Detections, among: np.ndarray | slice = slice(None)) -> Figures:
    """Sensitivity and mean Dice, of all the true lesions or of those `among` marks."""
    hits, dice, patients = found.found[among], found.dice[among], found.lesion_patients[among]
    figures = {"lesions": len(hits), "found": int(hits.sum())} | proportion("sensitivity", hits, patients)
    for name, rows in (("dice", np.isfinite(dice)), ("dice_of_found", np.isfinite(dice) & hits)):
        summary = dice_summary(dice[rows], patients[rows]) if rows.any() else {}
        figures |= {name: summary.get("dice", math.nan), f"{name}_ci95": summary.get("dice_ci95", (math.nan,) * 2)}
    return figures


def false_mark_rate(found: Detections) -> Figures:
    """The exact Poisson interval, at the smaller count that is as uncertain as marks that gather in some patients."""
    from scipy.special import gammaincinv

    marks, views = found.by_patient()["false_marks_per_view"]
    count, searched, patients = int(marks.sum()), int(views.sum()), np.count_nonzero(views)
    if not searched:
        return {"false_marks": 0, "false_marks_per_view": math.nan, "false_marks_per_view_ci95": (math.nan,) * 2}
    spread = ((marks - views * count / searched) ** 2).sum() * patients / max(patients - 1, 1)
    excess = max(1, spread / count) if count else 1
    low, high = (gammaincinv(count / excess, 0.025) if count else 0), gammaincinv(count / excess + 1, 0.975)
    bounds = (low * excess / searched, high * excess / searched)
    return {"false_marks": count, "false_marks_per_view": count / searched, "false_marks_per_view_ci95": bounds}


def froc_points(found: Detections) -> dict[str, np.ndarray]:
    """The curve when each distinct score, and all above it, are kept."""
    hits, false = np.sort(found.lesion_scores[found.found]), np.sort(found.false_scores)
    thresholds = np.union1d(hits, false)[::-1]
    with np.errstate(invalid="ignore"):
        return {
            "threshold": thresholds,
            "false_marks_per_view": (len(false) - np.searchsorted(false, thresholds)) / found.views.sum(),
            "sensitivity": (len(hits) - np.searchsorted(hits, thresholds)) / np.float64(len(found.dice)),
        }


def froc_summaries(models: Sequence[Detections], resamples: int = RESAMPLES, seed: int = 0) -> list[Figures]:
    """For each model of the same views, the sensitivity at `FALSE_MARK_RATES` and its mean over them.

    Each model after the first has `difference`: the first one's figures minus its own, in the same patients.
    """
    size, rng = len(models[0].views), np.random.default_rng(seed)
    batches: list[list[np.ndarray]] = [[] for _ in models]
    for start in range(0, resamples, _BATCH):
        count = min(_BATCH, resamples - start)
        drawn = rng.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        times = np.bincount(drawn.ravel(), minlength=count * size).reshape(count, size)
        for parts, model in zip(batches, models, strict=True):
            parts.append(_sensitivities(model, times))
    draws = [np.concatenate(parts) for parts in batches]
    values = [_sensitivities(model, np.ones((1, size), int))[0] for model in models]
    summaries = [_summary(*each) for each in zip(models, values, draws, strict=True)]
    for summary, model, value, resampled in list(zip(summaries, models, values, draws, strict=True))[1:]:
        gaps = (draws[0] - resampled).mean(axis=1)
        variance = float(gaps[np.isfinite(gaps)].var()) if np.isfinite(gaps).any() else math.nan
        mean = z_test(float((values[0] - value).mean()), variance)
        summary["difference"] = _differences(models[0], model) | {"froc_mean_sensitivity": mean}
    return summaries


def _summary(model: Detections, values: np.ndarray, draws: np.ndarray) -> Figures:
    draws = draws[np.isfinite(draws[:, 0])]
    places, at_rates = np.argsort(-model.lesion_scores).argsort(), []
    for rate, value, bounds in zip(FALSE_MARK_RATES, values, percentiles(draws).T, strict=True):
        # Resamples cannot show that a sensitivity of 100% is uncertain, so the exact interval is the least width.
        exact = proportion("", places < np.round(value * len(places)), model.lesion_patients)["_ci95"]
        widest = (np.fmin(bounds[0], exact[0]), np.fmax(bounds[1], exact[1]))
        at_rates.append({"false_marks_per_view": rate, "sensitivity": value, "sensitivity_ci95": widest})
    mean = percentiles(draws.mean(axis=1))
    if not np.ptp(mean) > 1e-12:
        mean = np.mean([row["sensitivity_ci95"] for row in at_rates], axis=0)
    return {"froc_at": at_rates, "froc_mean_sensitivity": values.mean(), "froc_mean_sensitivity_ci95": mean}


def _sensitivities(found: Detections, times: np.ndarray) -> np.ndarray:
    """(resamples, rates), from how many `times` each patient is in each resample."""
    false, lesions = np.argsort(-found.false_scores), np.argsort(-found.lesion_scores)
    marks = times[:, found.false_patients[false]].cumsum(axis=1)
    hits = np.pad(times[:, found.lesion_patients[lesions]].cumsum(axis=1), ((0, 0), (1, 0)))
    allowed = np.outer(times @ found.views, FALSE_MARK_RATES) + 1e-9
    first_too_many = np.array([np.searchsorted(*each, side="right") for each in zip(marks, allowed, strict=True)])
    above: np.ndarray = np.searchsorted(-found.lesion_scores[lesions], np.append(-found.false_scores[false], np.inf))
    with np.errstate(invalid="ignore"):
        return np.take_along_axis(hits, above[first_too_many], axis=1) / hits[:, -1:]


def _differences(first: Detections, second: Detections) -> Figures:
    figures: Figures = {}
    for (name, one), other in zip(first.by_patient().items(), second.by_patient().values(), strict=True):
        difference, influences = 0.0, np.zeros(len(first.views))
        for sign, (parts, wholes) in ((1, one), (-1, other)):
            total = float(wholes.sum()) or math.nan
            difference += sign * parts.sum() / total
            influences += sign * (parts - wholes * parts.sum() / total) / total
        patients = int(np.count_nonzero(one[1] + other[1]))
        figures[name] = z_test(difference, float(influences @ influences) * patients / max(patients - 1, 1))
    return figures
