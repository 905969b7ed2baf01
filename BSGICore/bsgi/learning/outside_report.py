"""The report of an outside validation: the verdict, the cohort, the evidence, and what recalibrating gains."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from bsgi.learning.front_matter import FrontMatter
from bsgi.learning.outside import OutsideResult
from bsgi.learning.report import classes_section, cohort_section, sites_section, summary_table
from bsgi.models.card import ModelCard
from bsgi.reports import score_charts
from bsgi.reports.page import number
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import calibration_advice, calibration_rows, estimate, validation_section
from bsgi.statistics.validation import FOCI


def write_outside_report(
    path: Path, card: ModelCard, caveat: str, results: Sequence[OutsideResult], front: FrontMatter, notes: Sequence[str]
) -> None:
    advice = [f"{result.as_scored.name}: {calibration_advice(result.metrics)}" for result in results]
    table = summary_table([result.as_scored for result in results], "With the model's own cut-offs, and 95% intervals")
    sections = [section("Summary", *advice, warnings=[caveat], tables=[table]), cohort_section(front)]
    sections += [each for result in results for each in _evidence(result)]
    sections.append(section("Data", *notes, f"Model checksum {card.checksum}. {card.training.get('description', '')}"))
    write_sections(path, f"Outside validation of {card.name}", sections, f"Recipe {card.task}/{card.recipe}")


def _evidence(result: OutsideResult) -> Iterator[Markup]:
    target = result.as_scored
    heading = f"{target.name}: validation"
    yield classes_section(target) if target.classes else validation_section(target.parts[0].figures, heading)
    if categories := target.metrics.get("categories"):
        rows = [[each["category"], each["rows"], estimate(each, "positive", 1, as_percent=True)] for each in categories]
        table = Listing(["Category", "Rows", "Positive (95% interval)"], rows)
        yield section(f"{target.name}: the model's categories", tables=[table])
    if "sites" in target.metrics:
        yield sites_section(target)
    for before, after in zip(target.parts, result.recalibrated.parts if result.recalibrated else (), strict=False):
        columns = [_figures(before.metrics), _figures(after.metrics)]
        cut_off, edges = after.calibration.thresholds
        words = (
            "Recalibrating fits Platt's curve to the score's log-odds, and sets the cuts again by the recipe's own "
            "rule. It keeps the order of the scores, and so the AUROC. Here each patient is judged by a curve and "
            f"cuts from other patients. On all of them the cut-off is {number(cut_off)}, and the categories change at "
            f"{' and '.join(map(number, edges))}."
        )
        rows = [[name, *(column.get(name) for column in columns)] for name in columns[0]]
        curves = {"As it is": before.metrics["calibration_curve"], "Recalibrated": after.metrics["calibration_curve"]}
        yield section(
            f"{before.data.target}: what recalibrating would change",
            words,
            tables=[Listing(["Figure (95% interval)", *curves], rows)],
            charts=[score_charts.calibration_chart(curves)],
        )


def _figures(metrics: Mapping[str, Any]) -> dict[str, str]:
    return calibration_rows(metrics) | {name.title(): estimate(metrics, name, 1, as_percent=True) for name in FOCI}
