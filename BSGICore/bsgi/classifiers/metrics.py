"""The figures of one target, all from patients that the scoring model had not seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bsgi.classifiers import nested
from bsgi.classifiers.chance import Chance, chance_of
from bsgi.classifiers.screening import is_radiomic, size_column
from bsgi.classifiers.validation import Dataset, Trained
from bsgi.cohorts import Workers
from bsgi.core.files import plain
from bsgi.learning.folds import patients_per_class
from bsgi.statistics import auroc, calibration, compare_aurocs, compare_features, operating_point

TOP_FEATURES = 15
SUSPECT_AUROC = 0.99


@dataclass(frozen=True, eq=False)
class Result:
    data: Dataset
    trained: Trained
    chance: Chance
    metrics: dict[str, Any]


def assess(data: Dataset, trained: Trained, seed: int) -> Result:
    held = trained.held_out
    labels, patients = data.labels[held.rows], data.patients[held.rows]
    chance, area = chance_of(labels, held), auroc(labels, held.scores, patients)
    bounds = chance.widen(area.value, area.ci95)
    negative, positive = patients_per_class(data.labels, data.patients)
    figures = {"auroc": area.value, "auroc_ci95": bounds, "better_than_chance": chance.beaten_by(bounds)}
    figures |= {"permutation_p": chance.p, "permutations": len(chance.aurocs), "interval_widening": chance.widening}
    figures |= {"validation": trained.method, "positive_patients": positive, "negative_patients": negative}
    figures |= {"rows": len(data.labels), "held_out_rows": len(labels), "threshold": trained.cutoff}
    point = operating_point(labels, held.calls, patients)
    point["balanced_accuracy_ci95"] = chance.widen(point["balanced_accuracy"], point["balanced_accuracy_ci95"])
    by_status = compare_features(data.labels, dict(zip(data.names, data.x.T, strict=True)), data.patients)
    figures |= point | trained.details
    figures |= {
        # The fair rival of the commoner class, since the cut-off above gives up accuracy for balance.
        "accuracy_at_half": np.mean((held.probabilities > 0.5) == labels),
        "calibration": calibration(labels, held.probabilities, patients),
        "size_only": _size_only(data, trained, chance, seed),
        "by_status": by_status[:TOP_FEATURES],
        "suspect_feature": _suspect(by_status) if min(positive, negative) >= 10 else None,
    }
    return Result(data, trained, chance, plain(figures))


def _size_only(data: Dataset, trained: Trained, chance: Chance, seed: int) -> dict[str, Any] | None:
    """The default learner on size alone, in the same folds. Many radiomic signatures turn out to be size."""
    if (name := size_column(data.names)) is None:
        return None
    held = nested.cross_validate(data.only(name), trained.splits, np.empty((len(data.x), 0)), seed, Workers(1))
    labels, patients = data.labels[held.rows], data.patients[held.rows]
    area = auroc(labels, held.scores, patients)
    gain = compare_aurocs(labels, trained.held_out.scores, held.scores, patients)
    margin = chance.widening * (gain["difference_ci95"][1] - gain["difference"])
    return {
        "feature": name,
        "auroc": area.value,
        "auroc_ci95": chance.widen(area.value, area.ci95),
        "gain": gain["difference"],
        "gain_ci95": (gain["difference"] - margin, gain["difference"] + margin),
    }


def _suspect(by_status: list[dict[str, Any]]) -> str | None:
    """A column that separates the classes by itself. It may be a fine feature, or the label in another form."""
    decisive = (row["feature"] for row in by_status if abs(row["auroc"] - 0.5) >= SUSPECT_AUROC - 0.5)
    return next((name for name in decisive if not is_radiomic(name)), None)
