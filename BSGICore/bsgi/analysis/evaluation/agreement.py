"""How well a panel of readers agree, from every case that two or more of them rated."""

from itertools import combinations

import numpy as np

from bsgi.analysis.evaluation.rows import ReaderPanel
from bsgi.statistics.agreement import category_kappas, cohen_kappa, fleiss_kappa, icc_table
from bsgi.statistics.sample import Figures

_MOST_CATEGORIES = 12  # ratings with more values than this are measurements, and get no kappa


def agreement(panel: ReaderPanel, ratings: np.ndarray, patients: np.ndarray) -> Figures:
    """Of one method's (readers, cases). Each pair of readers is compared on the cases that both rated."""
    shared = np.isfinite(ratings).sum(axis=0) > 1
    found: Figures = {"cases": int(shared.sum())}
    if shared.sum() < 2:
        return found
    ratings, patients, names = ratings[:, shared], patients[shared], panel.scale.categories
    if panel.ordered:
        found["icc"] = icc_table(ratings.T, patients)
    levels = np.unique(panel.scale.values[np.isfinite(panel.scale.values)])
    if (levels % 1).any() or (len(levels) > _MOST_CATEGORIES and not names):
        return found
    if names and not panel.scale.is_birads:  # Randolph's kappa counts the categories on offer, used or not
        levels = np.arange(1.0, len(names) + 1)
    steps = np.arange(levels[0], levels[-1] + 1) if np.ptp(levels) < _MOST_CATEGORIES else levels
    found |= fleiss_kappa((ratings[..., None] == levels).sum(axis=0), patients) | {"categories": len(levels)}
    found["pairs"] = [
        {"first": first, "second": second} | _kappas(panel, one[both], other[both], patients[both], steps.tolist())
        for (first, one), (second, other) in combinations(zip(panel.readers, ratings, strict=True), 2)
        if (both := np.isfinite(one + other)).sum() > 1
    ]
    return found


def _kappas(
    panel: ReaderPanel, one: np.ndarray, other: np.ndarray, patients: np.ndarray, steps: list[float]
) -> Figures:
    pair, names = {"cases": len(one)} | cohen_kappa(one, other, patients=patients), panel.scale.categories
    for weights in ("linear", "quadratic") if panel.ordered else ():
        weighted = cohen_kappa(one, other, weights, patients, steps)
        pair |= {f"{weights}_kappa": weighted["kappa"], f"{weights}_kappa_ci95": weighted["kappa_ci95"]}
    pair["by_category"] = [
        row | {"category": names[int(row["category"]) - 1] if names else f"{row['category']:g}"}
        for row in category_kappas(one, other, patients)
    ]
    return pair
