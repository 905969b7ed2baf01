"""A finished model's scores on an outside cohort: as they are, and on a calibration that the cohort itself gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bsgi.core.files import plain
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset, TrainingSet
from bsgi.learning.folds import patient_codes
from bsgi.learning.recipe import Fit, Recipe, TrainingRun
from bsgi.learning.settings import RecipeSettings
from bsgi.learning.targets import TrainedTarget, train_outcome
from bsgi.learning.thresholds import Thresholds
from bsgi.learning.validation import Validated
from bsgi.models.card import MODEL_FORMAT, ModelCard
from bsgi.models.estimators import Logit
from bsgi.models.model import RECALIBRATION, Model, recipe_of

FEWEST_TO_RECALIBRATE = 10  # patients of each class
FEW_TO_RECALIBRATE = 50
_AFTER = ("brier", "calibration_slope", "calibration_intercept", "sensitivity", "specificity")


class _AsScored(Recipe[RecipeSettings]):
    """It learns nothing. An example's values are the model's scores, one for each target."""

    def __init__(self, settings: RecipeSettings, thresholds: Callable[..., Thresholds], calibrates: bool) -> None:
        super().__init__(settings)
        vars(self).update(thresholds=thresholds, calibrates=calibrates)

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        scores = test.x[:, test.feature_names.index(test.target)]
        return Fit(None, Logit()(scores) if self.calibrates else scores)


@dataclass(frozen=True, eq=False)
class OutsideResult:
    """One target. `recalibrated` is cross-validated within the cohort, and is None where it cannot be had."""

    as_scored: TrainedTarget
    recalibrated: TrainedTarget | None
    obstacle: str  # why `recalibrated` is None

    @property
    def metrics(self) -> dict[str, Any]:
        return self.as_scored.metrics


def judge_outside(
    model: Model[Any], rows: TrainingSet, name: str, settings: RecipeSettings, run: TrainingRun
) -> OutsideResult:
    """`rows` have the scores as their values. `name` is one of their columns of labels."""
    recipe_type, groups = recipe_of(model.card), patient_codes(rows.patients)

    def own_cuts(*cohort: np.ndarray) -> Thresholds:
        """A class has no cut-off of its own, since the likeliest is called."""
        if name in rows.classes:
            return recipe_type.thresholds(*cohort)
        return Thresholds(cut_off := model.cut_off(_key(model.card, name)), (cut_off,))

    as_scored = train_outcome(_AsScored(settings, own_cuts, False), rows, groups, name, run)
    as_scored.metrics["validation"] = "an outside cohort"
    for part in as_scored.parts:
        for figures in (part.metrics, part.figures.metrics):
            figures.update(threshold=part.calibration.thresholds.cut_off, threshold_rule="fixed")
    rated = replace(rows, examples=[each for each in rows.examples if model.was_rated(each.data)])
    fewest = min(
        len({each.case.patient for each in rated.examples if each.labels[part.data.target] == label})
        for part in as_scored.parts
        for label in (0, 1)
    )
    obstacle, recalibrated = "", None
    if fewest < (needed := max(FEWEST_TO_RECALIBRATE, recipe_type.fewest_patients)):
        obstacle = f"a class has {fewest} patients, and each needs {needed}"
    elif not as_scored.metrics["better_than_chance"]:
        obstacle = "it is no better than chance here, and calibration cannot change that"
    elif RECALIBRATION in model.card.parameters:
        obstacle = "it is recalibrated already, so start from the original model"
    else:
        recipe = _AsScored(settings, recipe_type.thresholds, True)
        recalibrated = train_outcome(recipe, rated, patient_codes(rated.patients), name, run)
    by_part = list(as_scored.metrics["classes"].values()) if as_scored.classes else [as_scored.metrics]
    for place, figures in enumerate(by_part):
        figures["miscalibrated"] = _is_miscalibrated(figures)
        figures["recalibrated"] = recalibrated and _after(recalibrated.parts[place])
    as_scored.metrics["miscalibrated"] = any(figures["miscalibrated"] for figures in by_part)
    as_scored.metrics["cannot_recalibrate"] = obstacle
    return OutsideResult(as_scored, recalibrated, obstacle)


def recalibrated_card(model: Model[Any], card: ModelCard, results: Sequence[OutsideResult], cohort: str) -> ModelCard:
    """`card` with new curves and cuts. `cohort` is a checksum, by which the same table is known again."""
    if not any(result.recalibrated for result in results):
        reasons = "; ".join(f"{result.as_scored.name}: {result.obstacle}" for result in results)
        raise InputError(f"The model {card.name!r} was validated, but cannot be recalibrated ({reasons}).")
    curves, cuts, warnings, record = {}, dict(card.thresholds), list(card.warnings), {}
    for result in results:
        name = result.as_scored.name
        subject = name if recipe_of(card).several_targets else "It"
        if not result.recalibrated:
            warnings.append(f"{subject} was not recalibrated: {result.obstacle}.")
            continue
        for part in result.recalibrated.parts:
            curves[key := _key(card, part.data.target)] = vars(part.calibration.curve)
            cuts |= model.cuts_in_card(*part.calibration.thresholds, key)
        record[name] = {key: result.metrics[key] for key in ("patients", "auroc", "auroc_ci95")}
        counts = [part.metrics[f"{k}_patients"] for part in result.recalibrated.parts for k in ("positive", "negative")]
        if min(counts) < FEW_TO_RECALIBRATE:
            warnings.append(f"{subject} was recalibrated on few patients: only {min(counts)} in the rarer class.")
    cases = (each for result in results for each in result.as_scored.parts[0].data.examples)
    if not card.simulated and any(each.simulated for each in cases):
        warnings.append("It was recalibrated on simulated images: the score is not a probability of cancer.")
    return replace(
        card,
        name=f"{card.name}, recalibrated",
        thresholds=plain(cuts),
        parameters=card.parameters | {RECALIBRATION: curves},
        training=card.training | {RECALIBRATION: {"original": card.checksum, "cohort": cohort, "targets": record}},
        warnings=warnings,
        format_version=MODEL_FORMAT,
    )


def _key(card: ModelCard, target: str) -> str:
    """A model of one target knows it by no name."""
    return target if recipe_of(card).several_targets else ""


def _is_miscalibrated(figures: Mapping[str, Any]) -> bool:
    """Whether the interval of the slope or of the intercept leaves out its ideal value."""
    ideals = {"calibration_slope_ci95": 1, "calibration_intercept_ci95": 0}
    bounds: dict[int, list[Any]] = {ideal: figures.get(name) or [None] for name, ideal in ideals.items()}
    return any(None not in each and not each[0] <= ideal <= each[1] for ideal, each in bounds.items())


def _after(part: Validated) -> dict[str, Any]:
    figures = {key: part.metrics.get(key) for name in _AFTER for key in (name, f"{name}_ci95")}
    return plain(figures | {"curve": vars(part.calibration.curve), **part.calibration.thresholds._asdict()})
