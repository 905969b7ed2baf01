"""The parts of the report about a panel of readers."""

from collections.abc import Iterator

from bsgi.analysis.evaluation.report.parts import (
    ReportPart,
    forest_chart,
    hybrid_chart,
    reader_points_chart,
    reader_roc_chart,
)
from bsgi.analysis.evaluation.report.scores import subgroup_part
from bsgi.analysis.evaluation.results import DESIGNS, by_figure
from bsgi.analysis.evaluation.rows import RATERS, ReaderPanel, Rows
from bsgi.analysis.evaluation.scales import INCOMPLETE
from bsgi.reports.page import UNKNOWN, number, p_statement, p_value, percent
from bsgi.reports.sections import Listing
from bsgi.reports.validation import estimate
from bsgi.statistics.readers import RANDOM
from bsgi.statistics.sample import Figures

_FIGURES = {"auroc": "AUROC", "sensitivity": "Sensitivity", "specificity": "Specificity"}
_ICC_FORMS = {
    "ICC2": "ICC(2,1), absolute agreement of one reader",
    "ICC3": "ICC(3,1), consistency of one reader",
    "ICC2k": "ICC(2,k), absolute agreement of the mean",
}
_PAIRS_SHOWN = 30
_MARGIN = "Non-inferiority is tested one-sided at 2.5%: the 95% interval of the difference must lie above the margin."


def panel_parts(rows: Rows, name: str, figures: Figures) -> Iterator[ReportPart]:
    suffix = "" if name == RATERS else f": {name}"
    if "auroc" in figures:
        yield _accuracy(rows, rows.panels[name], figures, suffix)
        for method in figures["methods"]:
            if method["subgroups"]:
                yield subgroup_part(f"readers{_by(method)}", method)
        if "comparison" in figures:
            yield _methods(rows.panels[name], figures, suffix)
        if rows.scores:
            yield _models(figures, suffix)
    if any(method["agreement"]["cases"] > 1 for method in figures["methods"]):
        yield _agreement(figures, suffix)


def _by(method: Figures) -> str:
    return f", {method['method']}" if method["method"] else ""


def cut_of(figures: Figures) -> str:
    youden = " (Youden)" if figures["threshold_rule"] == "youden" else ""
    return f"{figures['threshold_category'] or format(figures['threshold'], '.6g')}{youden}"


def _accuracy(rows: Rows, panel: ReaderPanel, figures: Figures, suffix: str) -> ReportPart:
    groups, charts, cells = {}, {}, []
    for method, ratings in zip(figures["methods"], panel.scale.values, strict=True):
        each = [(row["reader"], row) for row in method["by_reader"] if row["readings"]]
        groups[method["method"]] = [*each, ("Mean of the readers", method)]
        cells += [
            [f"{name}{_by(method)}", row["readings"], *(_shown(row, figure, figure) for figure in _FIGURES)]
            for name, row in groups[method["method"]]
        ]
        readers = dict(zip(panel.readers, ratings, strict=True))
        models = {name: scale.values for name, scale in rows.scores.items()}
        charts[f"reader_roc{_by(method)}"] = reader_roc_chart(_by(method), rows.labels, readers, models)
    forest = forest_chart(
        "Each reader's AUROC with DeLong's interval, and the mean with Obuchowski-Rockette's.", groups
    )
    charts = {"reader_aurocs": forest, "reader_points": reader_points_chart(figures["methods"])} | charts
    possible = figures["rows"] * len(panel.readers) * len(panel.methods)
    gaps = f", of the {possible:,} that a full design would have" if figures["readings"] < possible else ""
    paragraphs = [
        f"All {figures['readings']:,} readings of {figures['rows']:,} cases are used{gaps}. "
        f"A rating is positive from {cut_of(figures)}.",
        "BI-RADS 0 has no rank for the AUROC. As a recall, it is a positive call."
        if (panel.scale.values == INCOMPLETE).any()
        else "",
        "Each reader's figures are of her own cases, which is fair if no case was skipped for being hard."
        if gaps
        else "",
    ]
    methods = [
        "Readers' empirical AUROCs, sensitivities and specificities are analysed by Obuchowski and Rockette's method, "
        "with covariances from a jackknife over patients and Hillis's degrees of freedom.",
        "A cut-off chosen by Youden's index on these same rows makes the figures at it look too good."
        if figures["threshold_rule"] == "youden"
        else "",
    ]
    table = Listing(["Reader", "Readings", *_FIGURES.values()], cells)
    return ReportPart(f"Readers{suffix}", paragraphs, [table], charts, methods)


def _shown(figures: Figures, name: str, figure: str) -> str:
    return estimate(figures, name, 3) if figure == "auroc" else estimate(figures, name, 1, as_percent=True)


def _test_cells(test: Figures, figure: str, first: str, second: str) -> list[str]:
    cells = [_shown(test, "difference", figure), number(test["df"], 1), p_value(test["p"])]
    return [*cells, non_inferior(test, first, second)] if "margin" in test else cells


def non_inferior(test: Figures, first: str, second: str) -> str:
    """Which of the two is shown to be within the margin of the other, or better."""
    shown = [name for side, name in (("first", first), ("second", second)) if test[f"{side}_non_inferior"]]
    return f"{'both' if len(shown) > 1 else shown[0] if shown else 'neither'} (margin {test['margin']:g})"


def _tests(headings: list[str], rows: list[list[str]], words: int) -> Listing:
    headings = [*headings, "df", "p", "Non-inferior"]
    return Listing(headings[: len(rows[0])], rows, words=words)


def _methods(panel: ReaderPanel, figures: Figures, suffix: str) -> ReportPart:
    tests, comparison = [], figures["comparison"]
    of_readers: dict[tuple[str, str], dict[str, str]] = {}
    for figure, found in by_figure(comparison).items():
        for design, label in DESIGNS.items():
            for test in found.get(design, {}).get("differences", []):
                names = panel.methods[test["first"]], panel.methods[test["second"]]
                tests.append([" − ".join(names), _FIGURES[figure], label, *_test_cells(test, figure, *names)])
        for test in found["by_reader"]:
            key = (f"{panel.methods[test['first']]} − {panel.methods[test['second']]}", test["reader"])
            cells = of_readers.setdefault(key, dict.fromkeys(_FIGURES, UNKNOWN))
            cells[figure] = f"{_shown(test, 'difference', figure)}, {p_statement(test['p'])}"
    rows = [[*key, *cells.values()] for key, cells in of_readers.items()]
    tables = [
        _tests(["Methods", "Figure", "Holds for", "Difference"], tests, 3),
        Listing(
            ["Methods", "Reader", *_FIGURES.values()], rows, "Each reader, on the cases that she read both ways", 2
        ),
    ]
    paragraphs, paired = [], comparison["paired_readers"]
    if "F" in (test := comparison[RANDOM]):
        paragraphs.append(
            "Whether the methods differ in AUROC, for new readers and new cases: "
            f"F({test['df1']}, {number(test['df2'], 2)}) = {number(test['F'], 2)}, {p_statement(test['p'])}."
        )
    if paired < len(panel.readers):
        are_of = f"are of the {paired} readers who used every method" if paired > 1 else "are between groups of readers"
        paragraphs.append(f"The differences {are_of}.")
    methods = [
        "One reader's calls are compared by McNemar's exact test or, with several rows a patient, by the jackknife.",
        _MARGIN if "margin" in test["differences"][0] else "",
    ]
    return ReportPart(f"Methods compared{suffix}", paragraphs, tables, {}, methods)


def _models(figures: Figures, suffix: str) -> ReportPart:
    tests, charts, methods = [], {}, []
    for method in figures["methods"]:
        for model, against in method["models"].items():
            for figure, found in by_figure(against).items():
                values = [_shown(found, f"{who}_{figure}", figure) for who in ("model", "reader")]
                for design in (design for design in DESIGNS if design in found):
                    cells = _test_cells(found[design], figure, "model", "readers")
                    tests.append([f"{model}{_by(method)}", _FIGURES[figure], DESIGNS[design], *values, *cells])
            charts[f"hybrids_{model}{_by(method)}"] = hybrid_chart(model, _by(method), against["hybrids"])
            methods.append(f"A hybrid is a weighted mean of a reader's and the model's {against['hybrids']['scale']}.")
            methods.append(_MARGIN if "margin" in against[RANDOM] else "")
    table = _tests(["Model", "Figure", "Holds for", "Model", "Readers", "Model − readers"], tests, 3)
    paired = "The model is compared with each reader on that reader's cases, at its own cut-off."
    return ReportPart(f"Models against readers{suffix}", [paired], [table], charts, methods)


def _agreement(figures: Figures, suffix: str) -> ReportPart:
    columns = [_agreement_rows(method["agreement"]) for method in figures["methods"]]
    overall = [[label, *(column.get(label) for column in columns)] for label in max(columns, key=len)]
    tables = [Listing(["Value (95% interval)", *(m["method"] or "All readers" for m in figures["methods"])], overall)]
    pairs = [
        (f"{p['first']} and {p['second']}{_by(m)}", p)
        for m in figures["methods"]
        for p in m["agreement"].get("pairs", [])
    ]
    kinds = ("kappa", "linear_kappa", "quadratic_kappa")
    rows = [[name, percent(pair["agreement"]), *(estimate(pair, kind, 2) for kind in kinds)] for name, pair in pairs]
    shown = f": the first {_PAIRS_SHOWN} pairs of those in kappas.csv" if len(rows) > _PAIRS_SHOWN else ""
    headings = ["Readers", "Same rating", "Plain", "Linear weights", "Quadratic weights"]
    tables.append(Listing(headings, rows[:_PAIRS_SHOWN], f"Cohen's kappa{shown}"))
    if len(pairs) == 1:
        rows = [[row["category"], estimate(row, "kappa", 2)] for row in pairs[0][1]["by_category"]]
        tables.append(Listing(["Category", "Kappa against all others"], rows))
    methods = [
        "Intraclass correlations follow Shrout and Fleiss." if "icc" in figures["methods"][0]["agreement"] else "",
        "Kappas have delta-method intervals over patients." if pairs else "",
    ]
    counted = "Every case that two readers rated is used. A pair's kappa is of the cases that both rated."
    if figures["incomplete"] and methods[0]:
        methods.append("Where ratings are missing, their mean squares are from Henderson's third method.")
    return ReportPart(f"Agreement{suffix}", [counted], tables, {}, methods)


def _agreement_rows(agreement: Figures) -> dict[str, str]:
    forms = {form["type"]: form for form in agreement.get("icc", [])}
    rows = {label: estimate(forms[form], "icc") for form, label in _ICC_FORMS.items() if forms}
    if "fleiss_kappa" in agreement:
        rows["Fleiss's kappa"] = estimate(agreement, "fleiss_kappa")
        rows[f"Randolph's kappa, for {agreement['categories']} categories"] = estimate(agreement, "randolph_kappa")
    return rows
