"""The figures of one or two results folders against the same true outlines."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from bsgi.analysis.evaluation.inputs import caveats_of
from bsgi.analysis.evaluation.lesions.overlaps import Judged, judge
from bsgi.analysis.evaluation.lesions.views import Run, read_run, true_views
from bsgi.analysis.evaluation.results import flat, rows_of_columns
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.core.files import plain
from bsgi.errors import InputError
from bsgi.statistics.froc import Detections, false_mark_rate, froc_points, froc_summaries, lesion_figures
from bsgi.statistics.sample import Figures, patient_numbers
from bsgi.tables import Table, read_table
from bsgi.tables.cases import CASE_COLUMNS, cases_of

_SIZES_MM = (0, 10, 20, 50, np.inf)  # the edges of the T categories
_CURVE_POINTS = 1000


@dataclass(frozen=True, eq=False)
class LesionResults:
    truth: Table
    runs: list[Run]
    judged: list[Judged]
    figures: list[Figures]  # of each run, ready for JSON

    @classmethod
    def of(cls, folders: dict[str, Path], settings: EvaluationSettings) -> "LesionResults":
        assert settings.truth is not None
        truth = read_table(settings.truth, CASE_COLUMNS)
        if not truth.find("mask", "box"):
            raise InputError(f"{truth.source} has no column 'mask', which names each image's true outlines.")
        runs = [read_run(folder, name) for name, folder in folders.items()]
        views, left_out = true_views(cases_of(truth, None), runs)
        judged = [judge(view, runs) for view in views]
        names = [view.cases[0].patient or runs[0].identities[view.rows[0]].patient for view in views]
        patients = patient_numbers(np.array([name.casefold() for name in names], dtype=object), len(views))
        found = [_detections(judged, patients, run, index) for index, run in enumerate(runs)]
        counts = {"views": len(views), "patients": int(patients.max()) + 1, "left_out": left_out}
        summaries = froc_summaries(found, settings.resamples, settings.seed)
        figures = [
            {"results": run.name} | _figures(judged, each) | summary | counts | _cautions(judged, run, index)
            for index, (run, each, summary) in enumerate(zip(runs, found, summaries, strict=True))
        ]
        return cls(truth, runs, judged, plain(figures))

    @property
    def metrics(self) -> Figures:
        return self.figures[0] | {"comparisons": {each["results"]: each for each in self.figures[1:]}}

    def tables(self) -> Iterator[tuple[str, list[Figures]]]:
        """The rows of each CSV file, by its name."""
        named = [({"results": each["results"]}, each) for each in self.figures]
        yield "lesion_summary", [flat(each) for each in self.figures]
        for name, key in (("froc", "froc"), ("lesion_sizes", "by_size")):
            yield name, [keys | flat(row) for keys, each in named for row in each[key]]
        lesions, false_marks = [], []
        for index, run in enumerate(self.runs):
            for each in self.judged:
                row = each.view.rows[index]
                keys = {"results": run.name} | {name: run.cell(name, row) for name in ("source", "patient", "status")}
                for number, (lesion, found) in enumerate(zip(each.lesions, each.findings[index], strict=True), 1):
                    cells = {"lesion": number, "size_mm": lesion.size_mm, "label": lesion.label}
                    lesions.append(keys | cells | {"found": found.score > -np.inf} | found._asdict())
                false_marks += [
                    keys | {"mask": mark.mask.name, "score": mark.score} for mark in each.false_marks[index]
                ]
        yield "true_lesions", plain(lesions)
        yield "false_marks", false_marks


def _detections(judged: Sequence[Judged], patients: np.ndarray, run: Run, index: int) -> Detections:
    findings = np.array([found for each in judged for found in each.findings[index]]).reshape(-1, 2)
    return Detections(
        lesion_patients=patients.repeat([len(each.lesions) for each in judged]),
        lesion_scores=findings[:, 0],
        dice=findings[:, 1],
        false_patients=patients.repeat([len(each.false_marks[index]) for each in judged]),
        false_scores=np.array([mark.score for each in judged for mark in each.false_marks[index]]),
        views=np.bincount(patients, [run.was_searched(each.view.rows[index]) for each in judged]).astype(int),
    )


def _figures(judged: Sequence[Judged], found: Detections) -> Figures:
    lesions = [lesion for each in judged for lesion in each.lesions]
    sizes = np.array([lesion.size_mm for lesion in lesions])
    groups = {_size_name(low, high): (sizes > low) & (sizes <= high) for low, high in pairwise(_SIZES_MM)}
    groups["no pixel size"] = np.isnan(sizes)
    labels = np.array([lesion.label for lesion in lesions], dtype=float)
    classes = {name: labels == label for name, label in (("positive", 1), ("negative", 0))}
    points = froc_points(found)
    return (
        lesion_figures(found)
        | false_mark_rate(found)
        | {"froc": rows_of_columns(points, _CURVE_POINTS)}
        | {"by_size": [{"size": name} | lesion_figures(found, rows) for name, rows in groups.items() if rows.any()]}
        | {"by_label": [{"label": name} | lesion_figures(found, rows) for name, rows in classes.items() if rows.any()]}
    )


def _size_name(low: float, high: float) -> str:
    return f"up to {high:g} mm" if not low else f"over {low:g} mm" if high == np.inf else f"{low:g} to {high:g} mm"


def _cautions(judged: Sequence[Judged], run: Run, index: int) -> Figures:
    rows = [each.view.rows[index] for each in judged]
    unsearched = [each for each, row in zip(judged, rows, strict=True) if not run.was_searched(row)]
    by_hand = Counter(run.cell("outline", row) for row in rows if run.cell("outline", row) not in ("", "automatic"))
    seen = sum("seen_in_training" in run.cell("flag_codes", row) for row in rows)
    cautions = {
        f"{len(unsearched):,} views could not be analysed. Their {sum(len(each.lesions) for each in unsearched):,} "
        "lesions count as missed.": unsearched,
        f"The outlines of {by_hand.total():,} views are not automatic ({', '.join(by_hand)}), so these figures are not "
        "the model's own. Analyse the images without their masks.": by_hand,
        f"The model was trained on {seen:,} of these views, so its figures are too good.": seen,
        "Some outlines have no score, so FROC follows their rank and their view's score.": not run.has_scores,
    }
    found = [*caveats_of(run.views), *(text for text, holds in cautions.items() if holds)]
    return {"views_not_analysed": len(unsearched), "caveats": found}
