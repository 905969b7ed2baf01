"""The results for a panel of readers: their accuracy, their agreement, and how they compare with each model."""

from itertools import combinations

import numpy as np

from bsgi.analysis.evaluation.rows import ReaderPanel, Rows, complete
from bsgi.analysis.evaluation.scoring import usable_rows
from bsgi.errors import InputError
from bsgi.statistics.agreement import category_kappas, cohen_kappa, fleiss_kappa, icc_table, rating_counts
from bsgi.statistics.delong import auroc, natural_order
from bsgi.statistics.readers import hybrids, model_against_readers, obuchowski_rockette, reader_average
from bsgi.statistics.sample import Figures

_MOST_CATEGORIES = 12  # ratings with more values than this are measurements, and get no kappa


def evaluate_panel(rows: Rows, name: str, panel: ReaderPanel) -> Figures:
    rated = complete(panel.scale.values)
    if rated.sum() < 2:
        raise InputError(f"{rows.table.source}: fewer than two cases have a rating from every reader by every method.")
    found: Figures = {"readers": panel.readers, "rated_by_all": int(rated.sum()), "incomplete": int((~rated).sum())}
    found["methods"] = [
        {"method": method, "agreement": _agreement(panel, ratings[:, rated], rows.patients[rated])}
        for method, ratings in zip(panel.methods, panel.scale.values, strict=True)
    ]
    return _with_accuracy(found, rows, name, panel) if rows.label_column else found


def _with_accuracy(found: Figures, rows: Rows, name: str, panel: ReaderPanel) -> Figures:
    usable, left_out = usable_rows(rows, rows.label_column or name, panel.scale.values)
    labels, ratings, patients = rows.labels[usable], panel.scale.values[..., usable], rows.patients[usable]
    for method, readings, values in zip(found["methods"], ratings, panel.scale.values, strict=True):
        method |= reader_average(labels, readings, patients)
        method["reader_aurocs_ci95"] = [auroc(labels, reading, patients).ci95 for reading in readings]
        method["models"] = {model: _against(rows, model, values) for model in rows.scores}
        method["subgroups"] = {
            column: _subgroups(labels, readings, groups[usable], patients) for column, groups in rows.subgroups.items()
        }
    if len(panel.methods) > 1:
        found["comparison"] = obuchowski_rockette(labels, ratings, patients)
        del found["comparison"]["methods"]
    counts = {"rows": len(labels), "positives": int(labels.sum()), "patients": len(np.unique(patients))}
    return reader_average(labels, ratings, patients) | counts | {"left_out": left_out} | found


def _against(rows: Rows, model: str, ratings: np.ndarray) -> Figures:
    scores = rows.scores[model].values
    usable, _ = usable_rows(rows, model, np.vstack([scores, ratings]))
    labels, scores, ratings = rows.labels[usable], scores[usable], ratings[:, usable]
    test = model_against_readers(labels, scores, ratings, rows.patients[usable])
    return {"rows": len(labels)} | test | {"hybrids": hybrids(labels, scores, ratings)}


def _subgroups(labels: np.ndarray, ratings: np.ndarray, groups: np.ndarray, patients: np.ndarray) -> list[Figures]:
    found = []
    for name in sorted(np.unique(groups).tolist(), key=natural_order):
        rows = groups == name
        row: Figures = {"group": name, "rows": int(rows.sum()), "positives": int(labels[rows].sum())}
        row |= {"auroc": np.nan, "auroc_ci95": (np.nan, np.nan)}
        if all(len(np.unique(patients[rows & (labels == label)])) > 1 for label in (0, 1)):
            average = reader_average(labels[rows], ratings[:, rows], patients[rows])
            row |= {figure: average[figure] for figure in ("auroc", "auroc_ci95")}
        found.append(row)
    return found


def _agreement(panel: ReaderPanel, ratings: np.ndarray, patients: np.ndarray) -> Figures:
    found: Figures = {"icc": icc_table(ratings.T, patients)} if panel.ordered else {}
    names = panel.scale.categories
    levels = np.unique(panel.scale.values[np.isfinite(panel.scale.values)])
    if (levels % 1).any() or (len(levels) > _MOST_CATEGORIES and not names):
        return found
    if names and not panel.scale.is_birads:  # Randolph's kappa counts the categories on offer, used or not
        levels = np.arange(1.0, len(names) + 1)
    steps = np.arange(levels[0], levels[-1] + 1) if np.ptp(levels) < _MOST_CATEGORIES else levels
    found |= fleiss_kappa(rating_counts(ratings.T, levels.tolist()), patients) | {
        "categories": len(levels),
        "pairs": [],
    }
    for (first, one), (second, other) in combinations(zip(panel.readers, ratings, strict=True), 2):
        pair = {"first": first, "second": second} | cohen_kappa(one, other, patients=patients)
        for weights in ("linear", "quadratic") if panel.ordered else ():
            weighted = cohen_kappa(one, other, weights, patients, steps.tolist())
            pair |= {f"{weights}_kappa": weighted["kappa"], f"{weights}_kappa_ci95": weighted["kappa_ci95"]}
        pair["by_category"] = [
            row | {"category": names[int(row["category"]) - 1] if names else f"{row['category']:g}"}
            for row in category_kappas(one, other, patients)
        ]
        found["pairs"].append(pair)
    return found
