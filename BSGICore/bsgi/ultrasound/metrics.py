"""What the BI-RADS categories would have done, and how sure their threshold is."""

from typing import Any

import numpy as np

from bsgi.learning.folds import patient_codes
from bsgi.statistics import auroc, operating_point
from bsgi.ultrasound.categories import CATEGORIES, sensitive_threshold
from bsgi.ultrasound.dataset import Masses, Trained

_RESAMPLES = 2000
_AT_THRESHOLD = ("sensitivity", "sensitivity_ci95", "specificity", "specificity_ci95")


def category_metrics(masses: Masses, trained: Trained, seed: int) -> dict[str, Any]:
    """`biopsied` is there when a `verification` column tells biopsies from follow-up."""
    labels = masses.labels
    biopsied = np.array(["biops" in case.text("verification").casefold() for case in masses.cases])
    metrics = {
        "validation": trained.validation,
        "categories": {
            name: {
                kind: int(((trained.categories == int(name)) & (labels == label)).sum())
                for label, kind in enumerate(("benign", "malignant"))
            }
            for name in CATEGORIES
        },
        "category_4_threshold": trained.thresholds.category_4,
        "category_4_threshold_ci95": None if trained.rivals else _threshold_interval(masses, trained, seed),
        "category_5_threshold": trained.thresholds.category_5,
        "left_out": masses.left_out,
        **trained.details,
    }
    if not biopsied.all() and len(set(labels[biopsied])) == 2:
        metrics["biopsied"] = _figures(masses, trained, biopsied)
    if trained.rivals:
        metrics["auroc_by_kind"] = {kind: auroc(labels, scores).value for kind, scores in trained.rivals.items()}
        metrics["top_predictors"] = dict(trained.predictors)
    return metrics


def _figures(masses: Masses, trained: Trained, rows: np.ndarray) -> dict[str, Any]:
    """Specificity is the share of benign masses that BI-RADS 3 takes."""
    labels, patients = masses.labels[rows], masses.groups[rows]
    area = auroc(labels, trained.scores[rows], patients)
    point = operating_point(labels, trained.categories[rows] > 3, patients)
    figures = {name: point[name] for name in _AT_THRESHOLD}
    return {"rows": len(labels), "auroc": area.value, "auroc_ci95": area.ci95} | figures


def _threshold_interval(masses: Masses, trained: Trained, seed: int) -> list[float]:
    """Where the threshold falls when the patients with cancer are drawn again."""
    cancers = masses.labels == 1
    scores, patients = trained.threshold_scores[cancers], patient_codes(masses.groups[cancers])
    count = patients.max() + 1
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return np.quantile(
        [sensitive_threshold(scores.repeat(times[patients])) for times in draws], [0.025, 0.975]
    ).tolist()
