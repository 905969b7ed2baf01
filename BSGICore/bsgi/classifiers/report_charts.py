"""The figures that only a classifier's report has."""

from collections.abc import Mapping

import numpy as np

from bsgi.classifiers.metrics import Result
from bsgi.classifiers.stability import STABLE_ICC
from bsgi.reports.figures import GREY, NEGATIVE, POSITIVE, Chart, chart


def chance_chart(result: Result) -> Chart:
    caption = f"The AUROC beside those of {len(result.chance.aurocs)} shuffles of the labels."
    with chart(caption, xlabel="AUROC", ylabel="Shuffles") as drawn:
        drawn.axes.stairs(*np.histogram(result.chance.aurocs, bins=20), fill=True, color=GREY, label="Shuffled labels")
        drawn.axes.axvline(result.metrics["auroc"], ymax=0.85, color=POSITIVE, label="True labels")
        drawn.axes.margins(y=0.2)
        drawn.axes.legend(loc="upper center", ncols=2)
    return drawn


def stability_chart(icc: Mapping[str, float]) -> Chart:
    with chart("How well each feature agrees across outlines.", xlabel="ICC(2,1)", ylabel="Features") as drawn:
        counts = np.histogram(np.clip(list(icc.values()), 0, 1), bins=20, range=(0, 1))
        drawn.axes.stairs(*counts, fill=True, color=NEGATIVE)
        drawn.axes.axvline(STABLE_ICC, color=GREY, linestyle="--")
    return drawn
