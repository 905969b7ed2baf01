"""What an ultrasound model adds to the training report: its BI-RADS categories, its ensembles and its descriptors."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.learning.validation import Validated
from bsgi.reports.comparisons import comparison_section
from bsgi.reports.figures import GREY, NEGATIVE, POSITIVE, Chart, chart
from bsgi.reports.page import interval, number, percent
from bsgi.reports.sections import Listing, section
from bsgi.reports.validation import estimate
from bsgi.statistics import compare_features
from bsgi.statistics.validation import FOCI
from bsgi.ultrasound.categories import CATEGORIES, SENSITIVITY

_CALLS = ("Cancers in 4 or 5", "Benign masses in 3")


def sections(result: Validated) -> Iterator[Markup]:
    metrics, data = result.metrics, result.data
    words = ("BI-RADS 4 and 5 count as positive.", _threshold_text(metrics))
    tables = [_category_table(metrics), _population_table(metrics)]
    yield section("BI-RADS categories", *words, tables=tables, charts=[_threshold_chart(result)])
    if "outlining" in metrics:
        yield _outlining_section(metrics["outlining"])
    columns = dict(zip(data.feature_names, data.x.T, strict=True))
    rows = compare_features(data.labels, columns, data.groups)  # Holm's correction is over all, not only those shown
    if "top_predictors" in metrics:
        yield _ensemble_section(metrics, len(columns))
        rows = [row for name in metrics["top_predictors"] for row in rows if row["feature"] == name]
    yield comparison_section(data.labels, columns, rows, heading="Descriptors by pathology")


def _threshold_text(metrics: Mapping[str, Any]) -> str:
    fifth = f"BI-RADS 5 starts at {number(metrics['category_5_threshold'], 2)}"
    if (spread := metrics["category_4_threshold_ci95"]) is None:
        return f"BI-RADS 3 needs more than 80% of the votes to be benign. {fifth}: at 98% specificity, or unanimity."
    return (
        f"BI-RADS 3 is a score under {number(metrics['category_4_threshold'], 3)}, chosen to keep {SENSITIVITY:.0%} of "
        "the cancers out and to be at most 2% malignant. It rests on the few lowest-scoring cancers: with other "
        f"patients like these it would lie at {interval(spread)} (95% bootstrap interval). {fifth}, chosen to be at "
        "least 95% malignant. Both have a margin for a change of hospital."
    )


def _category_table(metrics: Mapping[str, Any]) -> Listing:
    rows = []
    for name, counts in metrics["categories"].items():
        total = counts["benign"] + counts["malignant"]
        share = percent(counts["malignant"] / total if total else None)
        rows.append([f"{name}, {CATEGORIES[name]}", counts["benign"], counts["malignant"], share])
    return Listing(["BI-RADS", "Benign", "Malignant", "Share malignant"], rows)


def _population_table(metrics: Mapping[str, Any]) -> Listing:
    populations = {"All masses": metrics, "Biopsied masses": metrics.get("biopsied")}
    rows = [
        [name, each["rows"], estimate(each, "auroc"), *(estimate(each, share, 1, as_percent=True) for share in FOCI)]
        for name, each in populations.items()
        if each
    ]
    return Listing(["Population", "Masses", "AUROC (95% CI)", *_CALLS], rows)


def _threshold_chart(result: Validated) -> Chart:
    """For the ensembles, this is the paper's vote curve."""
    spread, cuts = result.metrics["category_4_threshold_ci95"], np.linspace(0, 1, 201)
    caption = "Masses called correctly at each threshold. Lines mark the categories, and a band the first's interval."
    with chart(caption, wide=True, xlabel="Score", ylabel="Called correctly (%)", xlim=(0, 1), ylim=(0, 101)) as drawn:
        benign, malignant = (result.held_out.scores[result.data.labels == label][:, None] for label in (0, 1))
        drawn.axes.plot(cuts, 100 * (malignant >= cuts).mean(axis=0), color=POSITIVE, label="Malignant")
        drawn.axes.plot(cuts, 100 * (benign < cuts).mean(axis=0), color=NEGATIVE, label="Benign")
        drawn.axes.vlines(result.calibration.thresholds.edges, 0, 101, color=GREY, linestyle="--")
        if spread:
            drawn.axes.axvspan(*spread, color=GREY, alpha=0.15, linewidth=0)
        drawn.axes.legend(loc="lower center")
    return drawn


def _outlining_section(figures: Mapping[str, Any]) -> Markup:
    prompts = {
        "unprompted": "None; a miss counts as 0",
        "box": "A box, up to 15% loose on each side",
        "click": "A click",
    }
    overlaps = [[name, estimate(figures[key], "dice")] for key, name in prompts.items()]
    alone = figures["without_masks"]
    rows = [
        ["Cancers that were found", percent(figures["cancers_found"])],
        ["Normal images that were marked", percent(figures["normals_marked"])],
        ["AUROC", estimate(alone, "auroc")],
        *([name, estimate(alone, key, 1, as_percent=True)] for name, key in zip(_CALLS, FOCI, strict=True)),
    ]
    return section(
        "Outlining",
        "Each image was given to the one network that had not seen its patient. The saved model averages all four.",
        tables=[Listing(["Prompt", "Mean Dice (95% CI)"], overlaps), Listing(["With no mask", ""], rows)],
    )


def _ensemble_section(metrics: Mapping[str, Any], features: int) -> Markup:
    kinds = [
        [kind, percent(metrics["tuning_accuracy"][kind]), number(area, 3)]
        for kind, area in metrics["auroc_by_kind"].items()
    ]
    relevant = [[name, percent(share)] for name, share in metrics["top_predictors"].items()]
    return section(
        "Ensembles",
        f"{metrics['stable_features']} of {features} features were stable under {metrics['stable_under']}.",
        f"The kind that was chosen is: {metrics['kind']}.",
        tables=[
            Listing(["Three ensembles of 100", "Balanced accuracy in tuning", "Held-out AUROC"], kinds),
            Listing(["Feature", "Voters with it among their 25 most relevant"], relevant),
        ],
    )
