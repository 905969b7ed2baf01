"""One target's training from start to end, whether it has two classes or several."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bsgi.core.files import plain
from bsgi.learning.examples import Dataset, TrainingSet
from bsgi.learning.recipe import Recipe, TrainingRun
from bsgi.learning.validation import Validated, train_target
from bsgi.learning.verdict import judge
from bsgi.statistics.proportions import proportion
from bsgi.tables import UNLABELLED

_SHARED = ("rows", "patients", "validation", "features", "set_aside")


@dataclass(frozen=True, eq=False)
class TrainedTarget:
    """`parts` has one result, or one for each of `classes`. `metrics` is the target's entry of `metrics.json`."""

    name: str
    parts: list[Validated]
    metrics: dict[str, Any]
    chance_aurocs: np.ndarray
    classes: tuple[str, ...] = ()

    @property
    def probabilities(self) -> np.ndarray:
        """(held-out examples, classes), summing to 1."""
        each = np.column_stack([part.held_out.probabilities for part in self.parts])
        return each / each.sum(axis=1, keepdims=True)

    def held_out_columns(self, recipe: Recipe[Any]) -> dict[str, Any]:
        """Its part of `held_out.csv`."""
        first = self.parts[0].held_out
        suffix, label = (f"_{self.name}", self.name) if recipe.several_targets else ("", "label")
        truth, called = first.data.labels, np.take(recipe.categories, first.categories)
        probabilities = [first.probabilities]
        if self.classes:
            probabilities = list(self.probabilities.T)
            truth, called = np.take(self.classes, [np.asarray(first.data.classes), np.argmax(probabilities, axis=0)])
        columns = {label: truth, f"fold{suffix}": first.folds + 1}
        for part, own in zip(self.parts, probabilities, strict=True):
            ending = f"_{part.data.target}" if self.classes else suffix
            columns[f"score{ending}"] = part.held_out.scores
            if first.data.permuted is not None:
                columns[f"probability{ending}"] = own
        return {name: column.tolist() for name, column in (columns | {f"category{suffix}": called}).items()}


def train_outcome(
    recipe: Recipe[Any], rows: TrainingSet, groups: np.ndarray, name: str, run: TrainingRun
) -> TrainedTarget:
    """The classes of a target share their folds and their permutations."""
    parts, targets = [], rows.outcomes[name]
    codes = np.argmax([rows.labels(target) for target in targets], axis=0) if name in rows.classes else None
    for target in targets:
        labels = rows.labels(target)
        data = Dataset(target, rows.examples, labels, groups, rows.feature_names, None, codes, rows.clinical_count)
        parts.append(result := train_target(recipe, data.take(np.flatnonzero(labels != UNLABELLED)), run))
        result.metrics.update(plain(recipe.figures(result, rows, run)))
    if codes is None:
        return TrainedTarget(name, parts, parts[0].metrics, parts[0].chance_aurocs)
    figures, chance_aurocs = judge([part.held_out for part in parts])
    trained = TrainedTarget(name, parts, {}, chance_aurocs, tuple(rows.classes[name]))
    figures |= _calls(trained) | {key: parts[0].metrics[key] for key in _SHARED if key in parts[0].metrics}
    by_class = ({key: value for key, value in part.metrics.items() if key not in _SHARED} for part in parts)
    return replace(trained, metrics=plain(figures | {"classes": dict(zip(trained.classes, by_class, strict=True))}))


def _calls(trained: TrainedTarget) -> dict[str, Any]:
    """Of the likeliest class. `confusion` has a row for each true class."""
    data, count = trained.parts[0].held_out.data, len(trained.classes)
    truth, called = np.asarray(data.classes), trained.probabilities.argmax(axis=1)
    confusion = np.bincount(count * truth + called, minlength=count**2).reshape(count, count)
    return proportion("accuracy", called == truth, data.groups) | {
        "balanced_accuracy": np.mean(confusion.diagonal() / confusion.sum(axis=1)),
        "commoner_class_accuracy": confusion.sum(axis=1).max() / len(truth),
        "confusion": confusion,
    }
