"""Features compared between the classes, as a table and violin plots."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from bsgi.reports.figures import NEGATIVE, POSITIVE, Chart, chart
from bsgi.reports.page import interval, number, p_statement, p_value
from bsgi.reports.score_charts import wrapped
from bsgi.reports.sections import Listing, section

METHODS = (
    "Features are compared by two-sided Mann-Whitney and Welch t-tests, with Holm's adjustment over all features. "
    "A patient's rows of one class count as one value, their mean."
)
VIOLINS = 12
_ACROSS = 4
_VIOLIN_POINTS = 1000

Rows = Sequence[Mapping[str, Any]]


def comparison_section(
    labels: ArrayLike, features: Mapping[str, ArrayLike], rows: Rows, heading: str = "Features", top: int = 25
) -> Markup:
    """`rows` are from `compare_features`."""
    charts = [violin_chart(labels, features, rows[: min(top, VIOLINS)])] if rows else []
    return section(heading, METHODS, tables=[comparison_table(rows, top)], charts=charts)


def comparison_table(rows: Rows, top: int = 25) -> Listing:
    def middle(row: Mapping[str, Any], kind: str) -> str:
        return f"{number(row[f'{kind}_median'])} ({interval([row[f'{kind}_q1'], row[f'{kind}_q3']], None)})"

    tests = ("mann_whitney_p", "mann_whitney_p_holm", "t_p", "t_p_holm")
    cells = [
        [row["feature"], middle(row, "negative"), middle(row, "positive"), number(row["auroc"], 3)]
        + [p_value(row[test]) for test in tests]
        for row in rows[:top]
    ]
    headings = ["Feature", "Negative", "Positive", "AUROC", "Mann-Whitney p", "after Holm", "t-test p", "after Holm"]
    shown = f": the best {top} of {len(rows)}" if len(rows) > top else ""
    return Listing(headings, cells, f"Medians and quartiles{shown}")


def violin_chart(labels: ArrayLike, features: Mapping[str, ArrayLike], rows: Rows) -> Chart:
    """A panel for each of `rows`, which are from `compare_features`."""
    truth = np.asarray(labels, dtype=bool)
    down, across = math.ceil(len(rows) / _ACROSS), min(len(rows), _ACROSS)
    caption = "Each feature's rows by class, with median and quartiles. p is Mann-Whitney's, after Holm."
    with chart(caption, wide=across > 2, height=0.5 + 1.8 * down, grid=(down, across)) as drawn:
        panels = np.ravel(drawn.axes)
        for axes, row in zip(panels, rows, strict=False):
            values = np.asarray(features[row["feature"]], dtype=float)
            for place, colour in enumerate((NEGATIVE, POSITIVE)):
                _violin(axes, values[(truth == place) & np.isfinite(values)], place, colour)
            axes.set_title(f"{wrapped(row['feature'])}\n{p_statement(row['mann_whitney_p_holm'])}", fontsize=7.5)
            axes.set_xticks([0, 1], ["Negative", "Positive"])
            axes.set_xlim(-0.6, 1.6)
            axes.locator_params(axis="y", nbins=4)
        for axes in panels[len(rows) :]:
            axes.remove()
    return drawn


def _violin(axes: Any, values: np.ndarray, place: int, colour: str) -> None:
    if not len(values):
        return
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    if np.ptp(values) > 1e-12 * np.abs(values).max():
        if len(values) > _VIOLIN_POINTS:
            values = np.quantile(values, np.linspace(0, 1, _VIOLIN_POINTS))
        (body,) = axes.violinplot(values, [place], widths=0.85, showextrema=False, points=60)["bodies"]
        body.set(facecolor=colour, alpha=0.45)
    axes.plot([place, place], [low, high], color=colour, linewidth=3)
    axes.plot(place, median, "o", color="white", markeredgecolor=colour)
