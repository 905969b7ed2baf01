"""The part of a model's card that is the same for every kind: what it learnt from, and how well it did."""

from collections.abc import Iterator, Sequence
from typing import Any

from bsgi.learning.examples import TrainingSet
from bsgi.learning.folds import patients_per_class
from bsgi.learning.recipe import Recipe
from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard, chance_warning
from bsgi.runs import versions

FEW_PATIENTS = 20
_ESTIMATES = ("auroc", "sensitivity", "specificity", "balanced_accuracy", "brier")
_HEADLINES = (
    *("validation", "better_than_chance", "permutation_p", "accuracy_at_half", "commoner_class_accuracy"),
    *("rows", "patients", "positive_patients", "negative_patients"),
    *(key for name in _ESTIMATES for key in (name, f"{name}_ci95")),
)


def model_card(recipe: Recipe[Any], folder_name: str, rows: TrainingSet, results: Sequence[Validated]) -> ModelCard:
    """The recipe's `export` adds the input and the parameters."""
    count, patients = len(rows.examples), len(set(rows.patients))
    simulated = sum(example.simulated for example in rows.examples)
    # A picture of a simulation bears no mark, so nothing is ever called real.
    unit = f"simulated {recipe.unit}" if simulated == count else recipe.unit
    warnings = [warning for result in results for warning in _warnings(result, recipe.several_targets)]
    if 0 < simulated < count:
        warnings.append("Trained partly on simulated images: the score is not a probability of cancer.")
    performance = {each.data.target: {k: each.metrics[k] for k in _HEADLINES if k in each.metrics} for each in results}
    cut_off, edges = results[0].calibration.thresholds
    return ModelCard(
        name=recipe.settings.name or folder_name,
        task=recipe.task,
        recipe=recipe.settings.recipe,
        score_meaning=recipe.score_meaning,
        input={},
        thresholds={"cut_off": cut_off, "bands": edges},
        training={
            "description": f"{count:,} {unit} of {patients:,} patients.",
            "patients": patients,
            "seed": recipe.settings.seed,
            "settings": recipe.settings.to_record(),
            "versions": versions(),
        },
        simulated=simulated == count,
        performance=performance if recipe.several_targets else performance[results[0].data.target],
        warnings=warnings,
    )


def _warnings(result: Validated, names_target: bool) -> Iterator[str]:
    target = result.data.target
    negative, positive = patients_per_class(result.data.labels, result.data.patients)
    fewest, kind = min((positive, "positive"), (negative, "negative"))
    if not result.metrics["better_than_chance"]:
        yield f"{chance_warning(target)}." if names_target else "This model was no better than chance in validation."
    elif fewest < FEW_PATIENTS:
        subject = f"{target} was" if names_target else "This model"
        yield f"{subject} learnt from only {fewest} {kind} patients."
