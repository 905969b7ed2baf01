"""The part of a model's card that is the same for every kind: what it learnt from, and how well it did."""

from collections.abc import Iterator, Sequence
from typing import Any

from bsgi.learning.examples import TrainingSet
from bsgi.learning.folds import patients_per_class
from bsgi.learning.hidden_sites import hidden_site_warning
from bsgi.learning.recipe import Recipe
from bsgi.learning.targets import TrainedTarget
from bsgi.models.card import ModelCard, chance_warning
from bsgi.runs import versions

FEW_PATIENTS = 20
_ESTIMATES = ("auroc", "auroc_within_site", "sensitivity", "specificity", "balanced_accuracy", "brier")
_HEADLINES = (
    *("validation", "better_than_chance", "permutation_p", "accuracy_at_half", "commoner_class_accuracy"),
    *("rows", "patients", "positive_patients", "negative_patients"),
    *(key for name in _ESTIMATES for key in (name, f"{name}_ci95")),
)


def model_card(recipe: Recipe[Any], folder_name: str, rows: TrainingSet, trained: Sequence[TrainedTarget]) -> ModelCard:
    """The recipe's `export` adds the input and the parameters."""
    count, patients = len(rows.examples), len(set(rows.patients))
    simulated = sum(example.simulated for example in rows.examples)
    # A picture of a simulation bears no mark, so nothing is ever called real.
    unit = f"simulated {recipe.unit}" if simulated == count else recipe.unit
    warnings = [warning for target in trained for warning in _warnings(target, recipe.several_targets)]
    warnings += filter(None, (hidden_site_warning(rows, target) for target in trained))
    if 0 < simulated < count:
        warnings.append("Trained partly on simulated images: the score is not a probability of cancer.")
    performance = {each.name: {k: each.metrics[k] for k in _HEADLINES if k in each.metrics} for each in trained}
    cut_off, edges = trained[0].parts[0].calibration.thresholds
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
        performance=performance if recipe.several_targets else performance[trained[0].name],
        warnings=warnings,
    )


def _warnings(target: TrainedTarget, names_target: bool) -> Iterator[str]:
    counts = [patients_per_class(part.data.labels, part.data.patients) for part in target.parts]
    kinds = [(counts[0][1], "positive patients"), (counts[0][0], "negative patients")]
    if target.classes:
        kinds = [(own, f"patients of the class {name}") for name, (_, own) in zip(target.classes, counts, strict=True)]
    fewest, kind = min(kinds)
    if not target.metrics["better_than_chance"]:
        chance = chance_warning(target.name) if names_target else "This model was no better than chance in validation"
        yield f"{chance}{' within sites' if 'sites' in target.metrics else ''}."
    elif fewest < FEW_PATIENTS:
        subject = f"{target.name} was" if names_target else "This model"
        yield f"{subject} learnt from only {fewest} {kind}."
    if not target.metrics.get("clinical_only", {}).get("outdone", True):
        yield f"For {target.name}, the images were not shown to add to the clinical variables."
