"""The parts of the report about score columns."""

from collections.abc import Callable, Iterator, Mapping

from bsgi.analysis.evaluation.report.parts import (
    BIOPSY,
    CALL,
    ReportPart,
    decision_charts,
    downgrade_chart,
    forest_chart,
)
from bsgi.analysis.evaluation.results import Results
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.reports import score_charts
from bsgi.reports.page import UNKNOWN, interval, number, p_value, percent
from bsgi.reports.sections import Listing
from bsgi.reports.validation import area_rows, calibration_rows, cutoff_rows, estimate, validation_methods
from bsgi.statistics.birads import BAND_CATEGORIES
from bsgi.statistics.sample import Figures

Scores = Mapping[str, Figures]
_COLUMNS_A_TABLE = 4


def score_parts(results: Results, settings: EvaluationSettings) -> Iterator[ReportPart]:
    metrics = {name: results.metrics[name] for name in results.scores}
    found = {name: scored.validation for name, scored in results.scores.items()}
    charts = {"roc": score_charts.roc_chart(found), "precision_recall": score_charts.precision_chart(found)}
    tests = "AUROCs are compared by DeLong's test, with Holm's adjustment over the pairs." if len(metrics) > 1 else ""
    tables = [*_side_by_side(metrics, area_rows), _comparisons(metrics)]
    yield ReportPart("Discrimination", [], tables, charts, [validation_methods(list(metrics.values())), tests])
    charts = {
        f"scores_{name}": score_charts.distribution_chart(name, found[name], metrics[name].get("categories", ()))
        for name in metrics
    }
    own = ", ".join(name for name, figures in metrics.items() if figures["threshold_rule"] == "model")
    yield ReportPart(
        "At the cut-off",
        [own and f"The cut-off is the model's own: {own}."],
        _side_by_side(metrics, cutoff_rows),
        charts,
    )
    if risks := {name: figures for name, figures in metrics.items() if "brier" in figures}:
        drawn = score_charts.calibration_chart({name: figures["calibration_curve"] for name, figures in risks.items()})
        yield ReportPart("Calibration", [], _side_by_side(risks, calibration_rows), {"calibration": drawn})
    yield _decisions(results, metrics, settings)
    for name, figures in metrics.items():
        if figures.get("downgrades") or "birads_bands" in figures:
            yield _birads(name, figures, results.scores[name].downgrades)
        if figures["subgroups"]:
            yield subgroup_part(name, figures)


def subgroup_part(name: str, figures: Figures) -> ReportPart:
    groups = {"": [("All rows", figures)]} | {
        column: [(f"{row['group']} ({row['positives']:,} of {row['rows']:,})", row) for row in rows]
        for column, rows in figures["subgroups"].items()
    }
    drawn = forest_chart("AUROC by subgroup, with the positives among its rows.", groups, figures["auroc"])
    tests = [
        [column, row["group"], estimate(row, "difference"), p_value(row["p"]), p_value(row["p_holm"])]
        for column, rows in figures["subgroups"].items()
        for row in rows
        if "difference" in row
    ]
    table = Listing(["Column", "Group", "AUROC minus that of the other rows", "p", "after Holm"], tests, words=2)
    method = "Each subgroup is tested against the other rows by DeLong's unpaired test, allowing for shared patients."
    return ReportPart(f"Subgroups: {name}", [], [table], {f"forest_{name}": drawn}, [method] if tests else [])


def _side_by_side(metrics: Scores, rows_of: Callable[[Figures], dict[str, str]]) -> list[Listing]:
    names, tables = list(metrics), []
    for start in range(0, len(names), _COLUMNS_A_TABLE):
        columns = {name: rows_of(metrics[name]) for name in names[start : start + _COLUMNS_A_TABLE]}
        rows = [[label, *(column[label] for column in columns.values())] for label in columns[names[start]]]
        tables.append(Listing(["Value (95% interval)", *columns], rows))
    return tables


def _comparisons(metrics: Scores) -> Listing:
    rows = []
    for name, figures in metrics.items():
        for other, test in figures["comparisons"].items():
            cells = estimate(test, "difference"), number(test["z"], 2), p_value(test["p"]), p_value(test["p_holm"])
            rows.append([f"{name} − {other}", test["test"], test["rows"], *cells])
    return Listing(["Scores", "Test", "Rows", "Difference", "z", "p", "after Holm"], rows, "AUROCs compared", 2)


def _decisions(results: Results, metrics: Scores, settings: EvaluationSettings) -> ReportPart:
    action = BIOPSY if results.rows.is_about_cancer else CALL

    def avoided(figures: Figures) -> dict[str, str]:
        name = "net_avoided_per_1000"
        return {
            f"Net {action.plural} avoided per 1,000 at a {percent(row['threshold'], 0)} risk threshold": (
                f"{number(row[name], 0)} ({interval([row[f'{name}_ci95_low'], row[f'{name}_ci95_high']], 0)})"
            )
            for row in figures["decisions"]
        }

    fitted = ", ".join(name for name, figures in metrics.items() if figures["decision_risks"] == "fitted")
    given = ", ".join(name for name, figures in metrics.items() if figures["decision_risks"] == "scores")
    paragraphs = [
        given and f"Read as risks as they stand, which is fair only if they are calibrated: {given}.",
        fitted and f"Turned into risks by a logistic regression on these same rows, so they look too good: {fitted}.",
    ]
    prevalence = "the table's prevalence" if settings.prevalence is None else f"a prevalence of {settings.prevalence:g}"
    harm = f" and a test harm of {settings.harm:g}" if settings.harm else ""
    method = f"Decision curves follow Vickers and Elkin at {prevalence}{harm}, with pointwise bootstrap bands."
    charts = decision_charts({name: scored.decisions for name, scored in results.scores.items()}, action)
    return ReportPart("Decisions", paragraphs, _side_by_side(metrics, avoided), charts, [method])


def _birads(name: str, figures: Figures, downgrades: list[Figures]) -> ReportPart:
    by_score = any(row["score_under"] is not None for row in downgrades)
    rows = [
        [
            row["category"],
            "all" if row["score_under"] is None else f"under {row['score_under']:.6g}",
            f"{row['biopsies_avoided']:,} of {row['benign']:,}",
            f"{row['cancers_missed']:,} of {row['cancers']:,}",
            estimate(row, "cancer_rate", 1, as_percent=True),
        ]
        for row in figures["downgrades"]
    ]
    caption = "The widest downgrade that misses no cancer here" if by_score else "Downgrading a whole category"
    headings = ["BI-RADS", "Downgraded", "Biopsies avoided", "Cancers missed", "Cancer among the downgraded"]
    tables = [Listing(headings, rows, caption, 2)]
    clustered = figures["patients"] < figures["rows"]
    paragraphs = [
        "For category 3, what is avoided is a follow-up.",
        "Rows that differ only in their view count as one biopsy, and any other row as its own." if clustered else "",
        "Cuts chosen on these rows will miss more cancers on new ones." if by_score else "",
    ]
    if bands := figures.get("birads_bands"):
        tables.append(_band_table(bands))
        paragraphs.append(
            f"Bands against categories, on {bands['rows']:,} rows: Pearson's r {number(bands['pearson_r'], 2)}, "
            f"kappa {estimate(bands, 'kappa', 2)}, with linear weights {estimate(bands['weighted'], 'kappa', 2)}."
        )
    charts = {f"downgrades_{name}": downgrade_chart(name, downgrades)} if by_score else {}
    return ReportPart(f"BI-RADS: {name}", paragraphs, tables, charts)


def _band_table(bands: Figures) -> Listing:
    low, high = bands["edges"]
    kappas = {row["category"]: estimate(row, "kappa", 2) for row in bands["bands"]}
    names = (f"up to {low:g}", f"over {low:g}, up to {high:g}", f"over {high:g}")
    rows = [
        [name, *counts, kappas.get(category, UNKNOWN)]
        for name, counts, category in zip(names, bands["counts"], BAND_CATEGORIES, strict=True)
    ]
    headings = ["Score", *(f"BI-RADS {category}" for category in BAND_CATEGORIES), "Kappa of the band"]
    return Listing(headings, rows, "Score bands")
