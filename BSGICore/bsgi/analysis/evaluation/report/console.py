"""The few lines that the command prints."""

from collections.abc import Iterator, Mapping

from bsgi.analysis.evaluation.report.readers import cut_of, non_inferior
from bsgi.analysis.evaluation.results import JOIN, LESIONS, by_figure
from bsgi.reports.page import p_statement
from bsgi.reports.validation import cautions, estimate
from bsgi.statistics.readers import RANDOM
from bsgi.statistics.sample import Figures


def summary_lines(metrics: Mapping[str, Figures]) -> list[str]:
    lines, warnings = list[str](), [metrics[JOIN]["summary"]] if JOIN in metrics else []
    for name, figures in metrics.items():
        warnings += figures.get("caveats", [])
        if name == LESIONS:
            lines += map(_lesions, (figures, *figures["comparisons"].values()))
            warnings += [text for other in figures["comparisons"].values() for text in other["caveats"]]
        elif "readers" in figures and "auroc" in figures:
            lines += _readers(name, figures)
        elif "auroc" in figures:
            lines.append(f"{name}: AUROC {estimate(figures, 'auroc')}; {_counts(figures, 'rows')}")
            if figures["threshold_rule"] == "model":
                lines.append(f"  at the model's cut-off, {figures['threshold']:.3g}: {_at_the_cut(figures)}")
            warnings += cautions(name, figures)
    return [line.replace("–", " to ").replace("−", "-") for line in (*lines, *dict.fromkeys(warnings))]


def _counts(figures: Figures, unit: str) -> str:
    left_out = figures["left_out"]["no_label"] + figures["left_out"]["no_score"]
    return f"{figures['rows']:,} {unit} of {figures['patients']:,} patients, {left_out:,} left out"


def _at_the_cut(figures: Figures) -> str:
    return ", ".join(f"{name} {estimate(figures, name, 1, True)}" for name in ("sensitivity", "specificity"))


def _readers(name: str, figures: Figures) -> Iterator[str]:
    """A line for each method, as their mean would describe neither."""
    readings = f"{figures['readings']:,} readings by {len(figures['readers'])} readers"
    yield f"{name}: {readings}; {_counts(figures, 'cases')}; positive from {cut_of(figures)}"
    methods = [method["method"] for method in figures["methods"]]
    for method in figures["methods"]:
        area = f"mean reader AUROC {estimate(method, 'auroc')}"
        yield f"  {method['method'] or 'readers'}: {area}, {_at_the_cut(method)}"
        for model, against in method["models"].items():
            for figure, found in by_figure(against).items():
                yield _difference(figure, found[RANDOM], model, method["method"] or "readers")
    for figure, found in by_figure(figures.get("comparison", {})).items():
        for test in found[RANDOM]["differences"]:
            yield _difference(figure, test, methods[test["first"]], methods[test["second"]])


def _difference(figure: str, test: Figures, first: str, second: str) -> str:
    verdict = f"; non-inferior: {non_inferior(test, first, second)}" if "margin" in test else ""
    name = figure.replace("auroc", "AUROC")
    return f"    {name}, {first} minus {second}: {estimate(test, 'difference')}, {p_statement(test['p'])}{verdict}"


def _lesions(figures: Figures) -> str:
    left_out = sum(figures["left_out"][why] for why in ("not_in_results", "no_true_outline"))
    return (
        f"{figures['results']}: found {figures['found']:,} of {figures['lesions']:,} lesions, "
        f"{estimate(figures, 'sensitivity', 1, True)}; "
        f"false marks a view {estimate(figures, 'false_marks_per_view', 2)}; "
        f"Dice {estimate(figures, 'dice', 2)}; {figures['views']:,} views, {left_out:,} left out"
    )
