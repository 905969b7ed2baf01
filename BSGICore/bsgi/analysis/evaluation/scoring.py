"""The results for each score column: validation, comparisons, subgroups, decisions and BI-RADS."""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bsgi.analysis.evaluation.rows import Rows, complete, merged, units_of
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.learning.folds import patient_codes
from bsgi.learning.sites import site_count, site_headings, site_key, site_name
from bsgi.statistics.birads import bands_against_birads, downgrades
from bsgi.statistics.comparisons import holm
from bsgi.statistics.delong import AreaInfluence, auroc, compare_aurocs, compare_subsets, subgroup_aurocs
from bsgi.statistics.probabilities import are_probabilities, decision_curve, fitted_risks
from bsgi.statistics.sample import Figures, has_both_classes
from bsgi.statistics.strata import area_if_explained, influence_within
from bsgi.statistics.validation import Validation, validate
from bsgi.tables import UNLABELLED
from bsgi.tables.cells import name_key
from bsgi.tables.identity import identify, identity_columns

_PREDICTED = ("score", "category")  # how the columns that `bsgi predict` writes begin
_QUOTED_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


@dataclass(frozen=True, eq=False)
class Scored:
    validation: Validation  # its metrics hold all that metrics.json has for the score
    decisions: dict[str, np.ndarray]
    downgrades: list[Figures]


def evaluate_scores(rows: Rows, cuts: dict[str, float | None], settings: EvaluationSettings) -> dict[str, Scored]:
    found = {name: _evaluate(rows, name, cuts[name], settings) for name in rows.scores}
    pairs = list(combinations(rows.scores, 2))
    tests = [_compare(rows, *pair) for pair in pairs]
    for (first, second), test, adjusted in zip(pairs, tests, holm([test["p"] for test in tests]), strict=True):
        found[first].validation.metrics["comparisons"][second] = test | {"p_holm": adjusted}
    return found


def usable_rows(rows: Rows, name: str, values: np.ndarray) -> tuple[np.ndarray, Figures]:
    """Which rows have a label and `values`, and how many do not, for each cause. Both classes must remain."""
    usable = rows.usable(values)
    rows.table.require_both_classes(name, np.where(usable, rows.labels, UNLABELLED))
    unscored = np.flatnonzero(np.isfinite(rows.labels) & ~complete(values)).tolist()
    left_out = {
        "no_label": int(np.isnan(rows.labels).sum()),
        "no_score": len(unscored),
        "no_score_positives": int(rows.labels[unscored].sum()),
    }
    statuses = rows.table.cells.get("status")
    return usable, left_out | {"no_score_by_status": Counter(statuses[index] for index in unscored if statuses)}


def _evaluate(rows: Rows, name: str, cut: float | None, settings: EvaluationSettings) -> Scored:
    scale = rows.scores[name]
    usable, left_out = usable_rows(rows, name, scale.values)
    labels, scores, patients = rows.labels[usable], scale.values[usable], rows.patients[usable]
    seeded: Figures = {"resamples": settings.resamples, "seed": settings.seed}
    found = validate(labels, scores, patients, cut, partial_above=settings.partial_above, **seeded)
    if cut is not None and cut == rows.model_cuts.get(name):
        found.metrics["threshold_rule"] = "model"
    is_risk = are_probabilities(scores) and not scale.categories
    risks = scores if is_risk else fitted_risks(labels, scores)
    curve = decision_curve(labels, risks, patients, harm=settings.harm, prevalence=settings.prevalence, **seeded)
    quoted = np.flatnonzero(np.isin(curve["threshold"], _QUOTED_THRESHOLDS))
    found.metrics.update(
        left_out=left_out,
        caveats=rows.warnings,
        comparisons={},
        subgroups={
            column: subgroup_aurocs(labels, scores, groups[usable], patients)
            for column, groups in rows.subgroups.items()
        },
        decision_risks="scores" if is_risk else "fitted",
        decisions=[{column: values[index] for column, values in curve.items()} for index in quoted],
    )
    if (sites := _sites(rows)) is not None:
        pooled, within = (influence_within(labels, scores, each[usable], patients) for each in (0 * sites, sites))
        found.metrics["auroc_within_site"] = within and within.value
        if area_if_explained(pooled, within) is not None or (pooled and not within):
            rows.warnings.append(_site_warning(name, within))
    if name_key(name).startswith(_PREDICTED) and (seen := rows.seen_in_training[usable]).any():
        others = _area(labels[~seen], scores[~seen], patients[~seen])
        found.metrics["trained_on"] = {"rows": int(seen.sum()), "other_rows": others}
    if scale.categories:
        found.metrics.update(
            categories=scale.categories, threshold_category=scale.category_from(found.metrics["threshold"])
        )
    return Scored(found, curve, _against_birads(rows, name, found.metrics, settings))


def _sites(rows: Rows) -> np.ndarray | None:
    """Each row's centre and scanner as a number, if the table names several."""
    columns = [name for kind in site_headings(tuple(rows.table.columns)) for name in kind]
    patients = len(np.unique(rows.patients))
    cells = [rows.table.cells[name] for name in columns if site_count(rows.table, name, patients) > 1]
    return patient_codes([site_key(site_name(list(each))) for each in zip(*cells, strict=True)]) if cells else None


def _site_warning(name: str, within: AreaInfluence | None) -> str:
    if within is None:
        return f"No site has both classes, so {name} may only tell the sites apart."
    return f"Within sites, the AUROC of {name} is only {within.value:.3f}. The rest comes from telling the sites apart."


def _area(labels: np.ndarray, scores: np.ndarray, patients: np.ndarray) -> Figures | None:
    if not has_both_classes(labels):
        return None
    area = auroc(labels, scores, patients)
    return {"auroc": area.value, "auroc_ci95": area.ci95}


def _compare(rows: Rows, first: str, second: str) -> Figures:
    one, other = rows.scores[first].values, rows.scores[second].values
    both = rows.usable(one, other)
    if has_both_classes(rows.labels[both]):
        test = compare_aurocs(rows.labels[both], one[both], other[both], rows.patients[both])
        return {"test": "paired", "rows": int(both.sum())} | test
    known = rows.usable()
    test = compare_subsets(rows.labels[known], one[known], other[known], rows.patients[known])
    return {"test": "unpaired", "rows": int((rows.usable(one) | rows.usable(other)).sum())} | test


def _one_row_per_biopsy(rows: Rows) -> Rows:
    """The views of one lesion, or of one breast, lead to one biopsy."""
    if not (rows.patient_column and "view" in identity_columns(rows.table)):
        return rows
    identities = identify(rows.table, rows.patient_column)
    targets = [each._replace(view="", phase="") for each in identities]
    return merged(rows, units_of([[each.patient for each in identities], targets]), None, "")


def _against_birads(rows: Rows, name: str, metrics: Figures, settings: EvaluationSettings) -> list[Figures]:
    """Adds the bands and the best downgrades to `metrics`, and returns every downgrade.

    A score that is itself BI-RADS has whole categories downgraded.
    """
    if rows.birads or rows.scores[name].is_birads:
        rows = _one_row_per_biopsy(rows)
    scale = rows.scores[name]
    birads = scale if scale.is_birads else rows.birads
    if birads is None:
        return []
    usable = rows.usable(scale.values, birads.values)
    rows.table.require_both_classes(settings.birads or "", np.where(usable, rows.labels, UNLABELLED))
    categories = np.array(birads.categories)[birads.values[usable].round().astype(int) - 1]
    scores, patients = scale.values[usable], rows.patients[usable]
    found = downgrades(rows.labels[usable], categories, None if scale.is_birads else scores, patients)
    found = found if rows.is_about_cancer else []
    best: dict[str, Figures] = {}
    for row in found:
        if scale.is_birads or not row["cancers_missed"]:
            best[row["category"]] = row
    metrics["downgrades"] = list(best.values())
    if not scale.is_birads and (are_probabilities(scores) or settings.bands != EvaluationSettings.bands):
        metrics["birads_bands"] = {"rows": len(scores)} | bands_against_birads(
            scores, categories, patients, settings.bands
        )
    return found
