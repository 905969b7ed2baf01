"""The charts of one or several scores: ROC, precision-recall, calibration and distributions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bsgi.reports.figures import COLOURS, GREY, NEGATIVE, POSITIVE, Chart, chart
from bsgi.reports.page import interval, number
from bsgi.statistics.curves import points_of
from bsgi.statistics.proportions import outcomes
from bsgi.statistics.sample import Sample
from bsgi.statistics.validation import Validation

ROC_AXES: dict[str, Any] = {"xlabel": "1 − specificity", "ylabel": "Sensitivity", "square": True}
_DASHES = ("-", "--", ":", "-.")


def shortened(name: str, width: int = 24) -> str:
    """A user's name for an axis or legend. Matplotlib hides legend entries that start with an underscore."""
    return (name if len(name) <= width else f"{name[: width // 2]}…{name[-width // 2 :]}").lstrip("_")


def wrapped(name: str, width: int = 26) -> str:
    """On two lines if need be, broken after an underscore or a space where that fits."""
    name = shortened(name, 2 * width - 2)
    if len(name) <= width:
        return name
    cut = max(name.rfind(mark, len(name) - width - 1, width) for mark in "_ ") + 1 or width
    return f"{name[:cut]}\n{name[cut:]}"


def line_style(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": _DASHES[index // len(COLOURS) % len(_DASHES)]}


def roc_line(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    points = points_of(sample)
    return np.r_[0, 1 - points["specificity"]], np.r_[0, points["sensitivity"]]


def roc_chart(scores: Mapping[str, Validation]) -> Chart:
    with chart("ROC curve, with the AUROC and its 95% interval. A dot marks the cut-off.", **ROC_AXES) as drawn:
        drawn.axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
        for index, (name, found) in enumerate(scores.items()):
            figures = found.metrics
            drawn.axes.plot(*roc_line(found.sample), label=_legend(name, figures, "auroc"), **line_style(index))
            drawn.axes.plot(1 - figures["specificity"], figures["sensitivity"], "o", **line_style(index))
        drawn.axes.legend(loc="lower right")
    return drawn


def precision_chart(scores: Mapping[str, Validation]) -> Chart:
    caption = "Precision-recall curve, with its area. The dotted line is the share of positives."
    with chart(caption, xlabel="Recall (sensitivity)", ylabel="Precision (PPV)", square=True) as drawn:
        for index, (name, found) in enumerate(scores.items()):
            points = points_of(found.sample)
            recall, precision = (points[axis][found.sample.tallies[0] > 0] for axis in ("sensitivity", "precision"))
            recall, precision = np.r_[0, recall], np.r_[precision[0], precision]
            drawn.axes.step(recall, precision, label=_legend(name, found.metrics, "auprc"), **line_style(index))
            drawn.axes.axhline(found.sample.labels.mean(), linestyle=":", color=GREY, linewidth=0.8)
        drawn.axes.legend(loc="lower left" if found.sample.labels.mean() > 0.25 else "upper right")
    return drawn


def calibration_chart(curves: Mapping[str, Sequence[Mapping[str, Any]]]) -> Chart:
    caption = "Calibration: the share of positives among rows of like score, with 95% intervals."
    with chart(caption, xlabel="Mean score", ylabel="Observed share of positives", square=True) as drawn:
        drawn.axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=0.8)
        for index, (name, bins) in enumerate(curves.items()):
            predicted, observed, bounds = ([row[k] for row in bins] for k in ("predicted", "observed", "observed_ci95"))
            style = line_style(index)
            drawn.axes.vlines(predicted, *np.transpose(bounds), color=style["color"], linewidth=0.8, alpha=0.6)
            drawn.axes.plot(predicted, observed, marker="o", label=shortened(name), **style)
        if len(curves) > 1:
            drawn.axes.legend(loc="upper left")
    return drawn


def distribution_chart(name: str, found: Validation, categories: Sequence[str] = ()) -> Chart:
    """`categories` names the scores 1, 2, 3... of an ordinal scale."""
    scores, (levels, places) = found.sample.scores, found.sample.levels
    caption = f"Distribution of {name or 'the scores'} by outcome: positives above the line and negatives below."
    if few := len(levels) <= 12:
        scores, edges = len(levels) - 1 - places, np.arange(len(levels) + 1) - 0.5
    else:
        edges = np.histogram_bin_edges(scores, 24)
    with chart(caption, xlabel=shortened(name, 40) or "Score", ylabel="Rows") as drawn:
        bases = {1: np.zeros(len(edges) - 1), -1: np.zeros(len(edges) - 1)}
        shades = ((1, POSITIVE, 1), (1, POSITIVE, 0.4), (-1, NEGATIVE, 0.4), (-1, NEGATIVE, 1))
        groups = outcomes(found.sample.labels, found.calls).items()
        for (outcome, rows), (sign, colour, alpha) in zip(groups, shades, strict=True):
            tops = bases[sign] + sign * np.histogram(scores[rows], edges)[0]
            label = f"{outcome.replace('_', ' ').capitalize()} ({rows.sum():,})"
            drawn.axes.stairs(tops, edges, baseline=bases[sign], fill=True, color=colour, alpha=alpha, label=label)
            bases[sign] = tops
        drawn.axes.use_sticky_edges = False
        drawn.axes.vlines(edges, bases[-1].min(), bases[1].max(), color="white", linewidth=2 if few else 0.4)
        drawn.axes.axhline(0, color="black", linewidth=0.7)
        drawn.axes.locator_params(axis="y", integer=True)
        drawn.axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
        if few:
            names = [categories[int(at) - 1] if categories and at % 1 == 0 else number(at) for at in levels[::-1]]
            drawn.axes.set_xticks(range(len(levels)), [shortened(name, 8) for name in names])
        drawn.axes.figure.legend(loc="outside upper center", ncols=2, columnspacing=1, handlelength=1)
    return drawn


def _legend(name: str, figures: Mapping[str, Any], area: str) -> str:
    bounds = figures[f"{area}_ci95"]
    text = f"{shortened(name, 18) or area.upper()} {figures[area]:.3f}"
    return text if None in bounds else f"{text} ({interval(bounds)})"
