"""A part of the report, and the charts that only this report has: forest plots, decision curves and reader studies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from bsgi.reports.figures import COLOURS, GREY, Chart, chart
from bsgi.reports.score_charts import ROC_AXES, line_style, roc_line, shortened
from bsgi.reports.sections import Listing, section
from bsgi.reports.validation import estimate
from bsgi.statistics.sample import Figures, Sample, has_both_classes


class Action(NamedTuple):
    """What a positive call leads to, in the words of decision curves."""

    name: str
    plural: str
    verb: str


BIOPSY, CALL = Action("biopsy", "biopsies", "Biopsy"), Action("a positive call", "false positives", "Call")


@dataclass(frozen=True)
class ReportPart:
    heading: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Listing] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)  # by the name of the file
    methods: Sequence[str] = ()
    tiles: Sequence[Sequence[str]] = ()
    warnings: Sequence[str] = ()

    def as_section(self) -> Markup:
        shown: dict[str, Any] = {"tiles": self.tiles, "warnings": self.warnings, "tables": self.tables}
        return section(self.heading, *self.paragraphs, charts=list(self.charts.values()), **shown)


def forest_chart(caption: str, groups: Mapping[str, Sequence[tuple[str, Figures]]], line: float | None = None) -> Chart:
    """Under each heading, a row for each name and its AUROC. A blank heading takes no row."""
    rows: list[tuple[str, Figures | None]] = []
    for heading, members in groups.items():
        rows += [(heading, None), *members] if heading else members
    with chart(caption, wide=True, height=0.7 + 0.21 * len(rows), xlabel="AUROC (95% interval)") as drawn:
        axes = drawn.axes
        if line is not None:
            axes.axvline(line, linestyle=":", color=GREY, linewidth=0.9)
        for place, (_, figures) in enumerate(rows):
            text = "too few of a class" if figures else ""
            if figures and figures["auroc"] is not None:
                axes.plot(np.array(figures["auroc_ci95"], float), [place, place], color=COLOURS[0], clip_on=False)
                axes.plot(figures["auroc"], place, "D" if "df" in figures else "s", color=COLOURS[0], clip_on=False)
                text = estimate(figures, "auroc")
            axes.text(1.03, place, text, transform=axes.get_yaxis_transform(), va="center")
        axes.set_yticks(range(len(rows)), [shortened(name, 44) for name, _ in rows])
        for label, (_, figures) in zip(axes.get_yticklabels(), rows, strict=True):
            label.set_fontweight("normal" if figures else "bold")
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(max(0, min(0.5, axes.get_xlim()[0])), 1))
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
    return drawn


def decision_charts(curves: Mapping[str, Mapping[str, np.ndarray]], action: Action) -> dict[str, Chart]:
    charts, benefit, avoided = {}, "Standardised net benefit", f"Net {action.plural} avoided"
    views = {
        "opt_in": (f"Opt-in: {action.name} is the exception. Bands are 95% intervals.", benefit, 1),
        "opt_out": (f"Opt-out: {action.name} is the rule.", benefit, 1),
        "net_avoided_per_1000": (f"{avoided}, against {action.name} for all.", f"{avoided} per 1,000", 1000),
    }
    for view, (caption, label, top) in views.items():
        limits: dict[str, Any] = {"xlim": (0, 0.6), "ylim": (-0.1 * top, top)}
        with chart(caption, xlabel="Risk threshold", ylabel=label, **limits) as charts[f"decision_{view}"]:
            axes = charts[f"decision_{view}"].axes
            for index, (name, curve) in enumerate(curves.items()):
                cuts, style = curve["threshold"], line_style(index)
                band = curve[f"{view}_ci95_low"], curve[f"{view}_ci95_high"]
                axes.fill_between(cuts, *band, color=style["color"], alpha=0.15, linewidth=0)
                axes.plot(cuts, curve[view], label=shortened(name, 16), **style)
            everyone, nobody = (
                (curve["opt_in_all"], 0 * cuts) if view == "opt_in" else (0 * cuts, curve["opt_out_none"])
            )
            axes.plot(cuts, everyone, color=GREY, linewidth=0.9, label=f"{action.verb} all")
            if top == 1:
                axes.plot(cuts, nobody, "--", color=GREY, linewidth=0.9, label=f"{action.verb} none")
            axes.figure.legend(loc="outside upper center", ncols=3, columnspacing=1, handlelength=1.5)
    return charts


def downgrade_chart(name: str, rows: Sequence[Figures]) -> Chart:
    caption = f"Downgrading the rows of a category where {name} is under a cut, as the cut rises."
    with chart(caption, xlabel="Cancers missed", ylabel="Biopsies avoided") as drawn:
        for index, category in enumerate(dict.fromkeys(row["category"] for row in rows)):
            trade = [(row["cancers_missed"], row["biopsies_avoided"]) for row in rows if row["category"] == category]
            drawn.axes.plot(*np.transpose(trade), label=f"BI-RADS {category}", **line_style(index))
        drawn.axes.locator_params(integer=True)
        drawn.axes.legend(loc="lower right")
    return drawn


def reader_roc_chart(
    title: str, labels: np.ndarray, readers: Mapping[str, np.ndarray], models: Mapping[str, np.ndarray]
) -> Chart:
    with chart(f"ROC curve of each reader{title}.", **ROC_AXES) as drawn:
        drawn.axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
        for index, (name, scores) in enumerate([*readers.items(), *models.items()]):
            width = 1 if index < len(readers) else 2.2
            if has_both_classes(labels[known := np.isfinite(labels + scores)]):
                line = roc_line(Sample.of(labels[known], scores[known]))
                drawn.axes.plot(*line, label=shortened(name), linewidth=width, **line_style(index))
        drawn.axes.legend(loc="lower right", ncols=1 + len(readers) // 10)
    return drawn


def reader_points_chart(methods: Sequence[Figures]) -> Chart:
    caption = "Each reader at the cut-off, with her methods joined by a line, and the mean with its 95% intervals."
    with chart(caption, xlabel="1 − specificity", ylabel="Sensitivity") as drawn:
        cells = [[(row["specificity"], row["sensitivity"]) for row in method["by_reader"]] for method in methods]
        points = np.array(cells, float)
        drawn.axes.plot(1 - points[..., 0], points[..., 1], color=GREY, linewidth=0.6)
        for index, (method, own) in enumerate(zip(methods, points, strict=True)):
            colour, x, y = line_style(index)["color"], 1 - method["specificity"], method["sensitivity"]
            drawn.axes.plot(1 - own[:, 0], own[:, 1], "o", color=colour, fillstyle="none")
            drawn.axes.plot(x, y, "D", color=colour, label=shortened(method["method"] or "Mean"))
            drawn.axes.hlines(y, *(1 - np.array(method["specificity_ci95"], float)), colour, linewidth=1)
            drawn.axes.vlines(x, *np.array(method["sensitivity_ci95"], float), colour, linewidth=1)
        drawn.axes.legend()
    return drawn


def hybrid_chart(model: str, title: str, hybrids: Figures) -> Chart:
    caption = f"Hybrids of {model} with each reader{title} (thin lines), and their mean."
    with chart(caption, xlabel="Weight of the model", ylabel="AUROC", xlim=(0, 1)) as drawn:
        areas = np.array(hybrids["auroc"], float)
        drawn.axes.plot(hybrids["weights"], areas, color=GREY, linewidth=0.7)
        drawn.axes.plot(hybrids["weights"], np.nanmean(areas, axis=1), linewidth=2)
    return drawn


def spread_chart(caption: str, label: str, values: Mapping[str, np.ndarray]) -> Chart:
    with chart(caption, ylabel=label) as drawn:
        known = [column[np.isfinite(column)] for column in values.values()]
        names = [shortened(name, 60 // len(values)) for name in values]
        drawn.axes.boxplot(known, tick_labels=names, widths=0.5, showfliers=max(map(len, known)) < 5000)
        drawn.axes.set_ylim(bottom=0)
    return drawn
