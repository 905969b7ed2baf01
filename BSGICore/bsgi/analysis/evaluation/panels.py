"""The results for a panel of readers: their accuracy, their agreement, and how they compare with each model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bsgi.analysis.evaluation.agreement import agreement
from bsgi.analysis.evaluation.rows import ReaderPanel, Rows
from bsgi.analysis.evaluation.scales import INCOMPLETE
from bsgi.analysis.evaluation.scoring import usable_rows
from bsgi.errors import InputError
from bsgi.statistics.curves import youden_threshold
from bsgi.statistics.delong import auroc, natural_order
from bsgi.statistics.proportions import proportion
from bsgi.statistics.readers import (
    FIGURES,
    FIXED_CASES,
    FIXED_READERS,
    RANDOM,
    hybrids,
    model_against_readers,
    non_inferiority,
    obuchowski_rockette,
    paired_readings,
    reader_average,
)
from bsgi.statistics.sample import Figures, Sample

AT_THE_CUT = FIGURES[1:]
_NO_OVERALL: Figures = {"auroc": None, "auroc_ci95": None}


@dataclass(frozen=True, eq=False)
class _ReaderStudy:
    """The cases that have a label and a reading. `readings` has (methods, readers, cases) for each figure."""

    panel: ReaderPanel
    labels: np.ndarray
    patients: np.ndarray
    readings: Mapping[str, np.ndarray]
    margins: Mapping[str, float]

    def judged(self, figure: str, test: Figures) -> Figures:
        return test | non_inferiority(test, self.margins[figure]) if self.margins else test


def evaluate_panel(rows: Rows, name: str, cuts: Mapping[str, float | None], margins: Mapping[str, float]) -> Figures:
    """`cuts` has those of the panel, where None is Youden's, and of the models. `margins` are by figure."""
    panel = rows.panels[name]
    read = ~np.isnan(panel.scale.values)
    found: Figures = {"readers": panel.readers, "readings": int(read.sum())}
    rated = np.isfinite(panel.scale.values).all(axis=(0, 1))
    found |= {"rated_by_all": int(rated.sum()), "incomplete": int((~rated).sum())}
    found["methods"] = [
        {"method": method, "agreement": agreement(panel, ratings, rows.patients)}
        for method, ratings in zip(panel.methods, panel.scale.values, strict=True)
    ]
    if not rows.label_column:
        if all(method["agreement"]["cases"] < 2 for method in found["methods"]) and not rows.times:
            raise InputError(f"{rows.table.source}: fewer than two cases have a rating from two readers.")
        return found
    usable, left_out = usable_rows(rows, rows.label_column, np.where(read.any(axis=(0, 1)), 0, np.nan))
    labels, ratings, patients = rows.labels[usable], panel.scale.values[..., usable], rows.patients[usable]
    # A mean over aided and unaided readings would describe neither.
    overall = reader_average(labels, ratings[0], patients) if len(ratings) == 1 else _NO_OVERALL
    cut = cuts[name] if cuts[name] is not None else _youden(labels, ratings)
    found |= {"threshold": cut, "threshold_rule": "youden" if cuts[name] is None else "fixed"}
    found["threshold_category"] = panel.scale.category_from(cut) if cut is not None else None
    readings = dict.fromkeys(AT_THE_CUT, _calls(ratings, cut)) | {"auroc": np.where(np.isinf(ratings), np.nan, ratings)}
    study = _ReaderStudy(panel, labels, patients, readings, margins)
    for index, method in enumerate(found["methods"]):
        method |= _accuracy(study, index)
        method["models"] = {
            model: _against(study, index, scale.values[usable], cuts[model]) for model, scale in rows.scores.items()
        }
        method["subgroups"] = {
            column: _subgroups(study, index, groups[usable]) for column, groups in rows.subgroups.items()
        }
    if len(panel.methods) > 1:
        found["comparison"] = _compare(study, "auroc") | {figure: _compare(study, figure) for figure in AT_THE_CUT}
    counts = {"rows": len(labels), "positives": int(labels.sum()), "patients": len(np.unique(patients))}
    return (
        overall
        | counts
        | {"left_out": left_out, "caveats": rows.warnings}
        | found
        | {"readings": int(read[..., usable].sum())}
    )


def _youden(labels: np.ndarray, ratings: np.ndarray) -> float:
    rated = np.isfinite(ratings)
    return youden_threshold(Sample.of(np.broadcast_to(labels, ratings.shape)[rated], ratings[rated]))


def _calls(ratings: np.ndarray, cut: float | None) -> np.ndarray:
    return np.where(np.isnan(ratings), np.nan, (ratings >= cut) | (ratings == INCOMPLETE))


def _accuracy(study: _ReaderStudy, method: int) -> Figures:
    labels, patients = study.labels, study.patients
    ratings, calls = (study.readings[figure][method] for figure in FIGURES[:2])
    found = reader_average(labels, ratings, patients)
    found["reader_aurocs_ci95"] = [
        auroc(labels[read], row[read], patients[read]).ci95 if np.isfinite(area) else (np.nan, np.nan)
        for row, read, area in zip(ratings, np.isfinite(ratings), found["reader_aurocs"], strict=True)
    ]
    found["by_reader"] = [
        {"reader": reader, "readings": int(np.isfinite(row).sum()), "auroc": area, "auroc_ci95": bounds}
        for reader, row, area, bounds in zip(
            study.panel.readers, calls, found["reader_aurocs"], found["reader_aurocs_ci95"], strict=True
        )
    ]
    for figure, label in zip(AT_THE_CUT, (1, 0), strict=True):
        among = np.isfinite(calls) & (labels == label)
        for row, right, rows in zip(found["by_reader"], calls == label, among, strict=True):
            row |= proportion(figure, right[rows], patients[rows])
        average = reader_average(labels, calls, patients, figure)
        if np.isnan(average["se"]):  # no reader ever differed, which does not make the figure certain
            average |= proportion(figure, calls[among] == label, np.broadcast_to(patients, calls.shape)[among])
        found |= {name: average[name] for name in (figure, f"{figure}_ci95")}
    return found | {"readings": int(np.isfinite(calls).sum())}


def _compare(study: _ReaderStudy, figure: str) -> Figures:
    readings = study.readings[figure]
    found = obuchowski_rockette(study.labels, readings, study.patients, figure)
    del found["methods"]
    for design in found.keys() & {RANDOM, FIXED_READERS, FIXED_CASES}:
        found[design]["differences"] = [study.judged(figure, test) for test in found[design]["differences"]]
    found["by_reader"] = [
        {"first": first, "second": second, "reader": reader} | test
        for first, second in combinations(range(len(readings)), 2)
        for reader, one, other in zip(study.panel.readers, readings[first], readings[second], strict=True)
        if np.isfinite((test := paired_readings(study.labels, one, other, study.patients, figure))["difference"])
    ]
    return found


def _against(study: _ReaderStudy, method: int, scores: np.ndarray, cut: float | None) -> Figures:
    tests = {}
    for figure in FIGURES:
        model, ratings = scores if figure == "auroc" else _calls(scores, cut), study.readings[figure][method]
        test = model_against_readers(study.labels, model, ratings, study.patients, figure)
        tests[figure] = test | {design: study.judged(figure, test[design]) for design in (RANDOM, FIXED_READERS)}
        tests[figure]["by_reader"] = [
            {"reader": reader} | paired_readings(study.labels, model, row, study.patients, figure)
            for reader, row in zip(study.panel.readers, ratings, strict=True)
        ]
    ratings = study.readings["auroc"][method]
    rows = int(np.isfinite(scores + ratings).any(axis=0).sum())
    return {"rows": rows} | tests.pop("auroc") | tests | {"hybrids": hybrids(study.labels, scores, ratings)}


def _subgroups(study: _ReaderStudy, method: int, groups: np.ndarray) -> list[Figures]:
    found = []
    for name in sorted(np.unique(groups).tolist(), key=natural_order):
        rows = groups == name
        row: Figures = {"group": name, "rows": int(rows.sum()), "positives": int(study.labels[rows].sum())}
        row |= {"auroc": np.nan, "auroc_ci95": (np.nan, np.nan)}
        with suppress(InputError):  # too few of a class
            average = reader_average(study.labels[rows], study.readings["auroc"][method][:, rows], study.patients[rows])
            row |= {figure: average[figure] for figure in ("auroc", "auroc_ci95")}
        found.append(row)
    return found
