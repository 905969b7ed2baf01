"""The parts of the report about a panel of readers."""

from collections.abc import Iterator

from bsgi.analysis.evaluation.report.parts import ReportPart, forest_chart, hybrid_chart, reader_roc_chart
from bsgi.analysis.evaluation.report.scores import subgroup_part
from bsgi.analysis.evaluation.rows import RATERS, ReaderPanel, Rows
from bsgi.reports.page import number, p_statement, p_value, percent
from bsgi.reports.sections import Listing
from bsgi.reports.validation import estimate
from bsgi.statistics.sample import Figures

_DESIGNS = {
    "random_readers_random_cases": "New readers, new cases",
    "fixed_readers_random_cases": "These readers, new cases",
    "random_readers_fixed_cases": "New readers, these cases",
}
_ICC_FORMS = {
    "ICC2": "ICC(2,1), absolute agreement of one reader",
    "ICC3": "ICC(3,1), consistency of one reader",
    "ICC2k": "ICC(2,k), absolute agreement of the mean",
}
_PAIRS_SHOWN = 30


def panel_parts(rows: Rows, name: str, figures: Figures) -> Iterator[ReportPart]:
    suffix = "" if name == RATERS else f": {name}"
    if "auroc" in figures:
        yield _accuracy(rows, rows.panels[name], figures, suffix)
        for method in figures["methods"]:
            if method["subgroups"]:
                yield subgroup_part(f"readers{_by(method)}", method)
        if rows.scores:
            yield _models(figures, suffix)
    yield _agreement(figures, suffix)


def _by(method: Figures) -> str:
    return f", {method['method']}" if method["method"] else ""


def _accuracy(rows: Rows, panel: ReaderPanel, figures: Figures, suffix: str) -> ReportPart:
    groups, charts = {}, {}
    for method, ratings in zip(figures["methods"], panel.scale.values, strict=True):
        each = zip(panel.readers, method["reader_aurocs"], method["reader_aurocs_ci95"], strict=True)
        groups[method["method"]] = [(reader, {"auroc": area, "auroc_ci95": bounds}) for reader, area, bounds in each]
        groups[method["method"]].append(("Mean of the readers", method))
        usable = rows.usable(panel.scale.values)
        readers = dict(zip(panel.readers, ratings[:, usable], strict=True))
        models = {
            name: scale.values[usable] for name, scale in rows.scores.items() if rows.usable(scale.values)[usable].all()
        }
        charts[f"reader_roc{_by(method)}"] = reader_roc_chart(_by(method), rows.labels[usable], readers, models)
    forest = forest_chart(
        "Each reader's AUROC with DeLong's interval, and the mean with Obuchowski-Rockette's.", groups
    )
    comparison = figures.get("comparison", {})
    tests = [
        [f"{panel.methods[row['first']]} − {panel.methods[row['second']]}", label, *_test_cells(row)]
        for design, label in _DESIGNS.items()
        for row in comparison.get(design, {}).get("differences", [])
    ]
    table = Listing(["Methods", "Holds for", "Difference in mean AUROC", "df", "p"], tests, "Methods compared", 2)
    paragraphs = []
    if test := comparison.get("random_readers_random_cases"):
        paragraphs.append(
            "Whether the methods differ, for new readers and new cases: "
            f"F({test['df1']}, {number(test['df2'], 2)}) = {number(test['F'], 2)}, {p_statement(test['p'])}."
        )
    method_text = (
        "Readers' empirical AUROCs are analysed by Obuchowski and Rockette's method, with covariances from a jackknife "
        "over patients and Hillis's degrees of freedom."
    )
    return ReportPart(f"Readers{suffix}", paragraphs, [table], {"reader_aurocs": forest} | charts, [method_text])


def _test_cells(test: Figures) -> list[str]:
    return [estimate(test, "difference", 4), number(test["df"], 1), p_value(test["p"])]


def _models(figures: Figures, suffix: str) -> ReportPart:
    tests, charts, methods = [], {}, []
    for method in figures["methods"]:
        for model, found in method["models"].items():
            areas = [found["rows"], number(found["model_auroc"], 3), number(found["reader_auroc"], 3)]
            tests += [
                [f"{model}{_by(method)}", label, *areas, *_test_cells(found[design])]
                for design, label in _DESIGNS.items()
                if design in found
            ]
            charts[f"hybrids_{model}{_by(method)}"] = hybrid_chart(model, _by(method), found["hybrids"])
            methods.append(f"A hybrid is a weighted mean of a reader's and the model's {found['hybrids']['scale']}.")
    headings = ["Model", "Holds for", "Rows", "Model", "Readers", "Model − readers", "df", "p"]
    return ReportPart(f"Models against readers{suffix}", [], [Listing(headings, tests, "AUROC", 2)], charts, methods)


def _agreement(figures: Figures, suffix: str) -> ReportPart:
    columns = [_agreement_rows(method["agreement"]) for method in figures["methods"]]
    overall = [[label, *(column[label] for column in columns)] for label in columns[0]]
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
    counted = f"{figures['rated_by_all']:,} cases were rated by all readers; {figures['incomplete']:,} were left out."
    return ReportPart(f"Agreement{suffix}", [counted], tables, {}, methods)


def _agreement_rows(agreement: Figures) -> dict[str, str]:
    forms = {form["type"]: form for form in agreement.get("icc", [])}
    rows = {label: estimate(forms[form], "icc") for form, label in _ICC_FORMS.items() if forms}
    if "fleiss_kappa" in agreement:
        rows["Fleiss's kappa"] = estimate(agreement, "fleiss_kappa")
        rows[f"Randolph's kappa, for {agreement['categories']} categories"] = estimate(agreement, "randolph_kappa")
    return rows
