"""Put the report together, and save its figures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bsgi.analysis.evaluation.report.front_matter import front_matter
from bsgi.analysis.evaluation.report.parts import ReportPart, spread_chart
from bsgi.analysis.evaluation.report.readers import panel_parts
from bsgi.analysis.evaluation.report.scores import score_parts
from bsgi.analysis.evaluation.results import FEATURES, OUTLINES, TIMES, Results
from bsgi.analysis.evaluation.rows import RATERS
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.reports import comparisons
from bsgi.reports.page import interval, p_value
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import auroc_tile, cautions, estimate
from bsgi.statistics.sample import Figures

if TYPE_CHECKING:
    from bsgi.analysis.evaluation.lesions.results import LesionResults


def write_report(
    out: Path, results: Results | None, lesions: "LesionResults | None", settings: EvaluationSettings, subtitle: str
) -> None:
    parts = [_overview(results, settings), *_parts(results, settings)] if results else []
    galleries = []
    if lesions:
        from bsgi.analysis.evaluation.report.lesions import gallery_of_misses, lesion_parts

        parts += lesion_parts(lesions)
        galleries = [gallery_of_misses(lesions, index) for index in range(len(lesions.runs))]
    taken: set[str] = set()
    said: set[str] = set()
    for index, part in enumerate(parts):
        parts[index] = replace(part, warnings=[text for text in dict.fromkeys(part.warnings) if text not in said])
        said.update(part.warnings)
        for name, drawn in part.charts.items():
            drawn.save(out / "figures" / f"{_file_name(name, taken)}.svg")
    methods = " ".join(dict.fromkeys(sentence for part in parts for sentence in part.methods if sentence))
    sections = [*map(ReportPart.as_section, parts), *galleries, section("Methods", f"{methods} Tests are two-sided.")]
    write_sections(out / "report.html", "Validation statistics", sections, subtitle)


def _file_name(name: str, taken: set[str]) -> str:
    """A user's column name may hold anything, and two may differ only in what a file's name cannot."""
    stem = re.sub(r"\W+", "_", name.lower())[:60].strip("_")
    while stem in taken:
        stem += "_"
    taken.add(stem)
    return stem


def _parts(results: Results, settings: EvaluationSettings) -> Iterator[ReportPart]:
    rows, metrics = results.rows, results.metrics
    if first := next((found for found in metrics.values() if "auroc" in found), None):
        yield front_matter(results, first)
    if rows.scores:
        yield from score_parts(results, settings)
    for name in rows.panels:
        yield from panel_parts(rows, name, metrics[name])
    if rows.features:
        tests, usable = metrics[FEATURES]["tests"], rows.usable()
        values = {name: column[usable] for name, column in rows.features.items()}
        drawn = comparisons.violin_chart(rows.labels[usable], values, tests[: comparisons.VIOLINS])
        counted = f"{usable.sum():,} rows have a label; {(~usable).sum():,} without one were left out."
        yield ReportPart(
            "Features", [counted], [comparisons.comparison_table(tests)], {"violins": drawn}, [comparisons.METHODS]
        )
    if rows.times:
        yield _times(results)
    if results.dice:
        yield _outlines(results)


def _overview(results: Results, settings: EvaluationSettings) -> ReportPart:
    rows = results.rows
    scores = {
        "Readers" if name == RATERS else name: found for name, found in results.metrics.items() if "auroc" in found
    }
    tiles = []
    for name, found in scores.items():
        readers = {f"Mean reader AUROC, {each['method']}".strip(", "): each for each in found.get("methods", [])}
        tiles += [auroc_tile(label, figures) for label, figures in (readers or {f"AUROC of {name}": found}).items()]
    words = [f"{len(results.source):,} rows were read."]
    if rows.label_column:
        positive = f", where {' or '.join(settings.positive)} is positive" if settings.positive else ""
        words.append(f"The truth is in column {rows.label_column}{positive}.")
    if rows.patient_column:
        words.append(f"Intervals and tests treat each value of column {rows.patient_column} as one patient.")
    else:
        words.append("Each row is taken to be a different patient. If not, name the column with --patient.")
    scales = [*rows.scores.values(), *(panel.scale for panel in rows.panels.values()), *filter(None, [rows.birads])]
    warnings = [*rows.warnings, *dict.fromkeys(note for scale in scales for note in scale.notes)]
    warnings += [caution for name in rows.scores for caution in cautions(name, results.metrics[name])]
    headings = ["Score", "Rows used", "Positive", "Patients", "Left out: no label", "Left out: no score"]
    table = Listing(headings, [_counts(name, found) for name, found in scores.items()])
    return ReportPart("Data", [" ".join(words + rows.notes)], [table], tiles=tiles[:8], warnings=warnings)


def _counts(name: str, figures: Figures) -> list[object]:
    left_out = figures["left_out"]
    unscored = f"{left_out['no_score']:,}"
    if left_out["no_score"]:
        statuses = [f"{n:,} {why}" for why, n in left_out["no_score_by_status"].items() if why not in ("", "ok")]
        details = "; ".join([f"{left_out['no_score_positives']:,} positive", *statuses])
        unscored += f" ({details})"
    return [name, figures["rows"], figures["positives"], figures["patients"], left_out["no_label"], unscored]


def _times(results: Results) -> ReportPart:
    rows = []
    for pair in results.metrics[TIMES]["pairs"]:
        tests = estimate(pair, "difference", 1), p_value(pair["t_p"]), p_value(pair["wilcoxon_p"])
        rows.append([f"{pair['first']} − {pair['second']}", pair["rows"], pair["left_out"], *pair["means"], *tests])
    headings = ["Times", "Rows", "Left out", "First mean", "Second mean", "Difference", "t-test p", "Wilcoxon p"]
    drawn = spread_chart("Reading times: median, quartiles and outliers.", "Time", results.rows.times)
    method = "Reading times are averaged within each patient and compared by paired t and Wilcoxon signed-rank tests."
    return ReportPart("Reading times", [], [Listing(headings, rows)], {"reading_times": drawn}, [method])


def _outlines(results: Results) -> ReportPart:
    rows, values = [], {}
    for pair in results.metrics[OUTLINES]["pairs"]:
        names, (low, median, high) = (pair["first"], pair["second"]), pair["quartiles"]
        name, middle = " and ".join(names), f"{median:.3f} ({interval([low, high])})"
        rows.append([name, pair["rows"], pair["left_out"], estimate(pair, "dice"), middle])
        values[name] = np.array([row["dice"] for row in results.dice if (row["first"], row["second"]) == names])
    table = Listing(["Outlines", "Rows", "Left out", "Mean Dice", "Median (quartiles)"], rows)
    drawn = spread_chart("Dice of each row: median, quartiles and outliers.", "Dice", values)
    method = "Outlines are compared by Dice. A row with only one counts as 0, and a row with neither is left out."
    return ReportPart("Outlines", [], [table], {"dice": drawn}, [method])
