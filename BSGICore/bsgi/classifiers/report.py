"""What a classifier adds to the training report: its blend, its features by status, and their stability."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.classifiers.columns import harmonised_columns
from bsgi.classifiers.images import PERTURBED_OUTLINES, ImageSurvey
from bsgi.classifiers.stability import STABLE_ICC
from bsgi.learning.examples import TrainingSet
from bsgi.learning.validation import Validated
from bsgi.reports import comparisons
from bsgi.reports.figures import GREY, NEGATIVE, chart
from bsgi.reports.page import number, percent
from bsgi.reports.sections import Listing, section

VIOLINS = 4
MOST_LISTED = 30


def sections(results: Sequence[Validated], rows: TrainingSet) -> Iterator[Markup]:
    for result in results:
        if result.data.classes is None:
            yield _classifier(result.data.target, result.metrics)
        if "comparison" in result.metrics:
            yield _comparison(result.data.target, result.metrics)
        yield _by_status(result, rows.facts.survey.icc)
    yield _stability(rows.facts.survey)
    yield _features(rows)


def _classifier(target: str, figures: Mapping[str, Any]) -> Markup:
    rows = [("Accuracy of the likelier class", percent(figures["accuracy_at_half"]))]
    rows.append(("Accuracy of always giving the commoner class", percent(figures["commoner_class_accuracy"])))
    shares = figures.get("classifiers", {})
    rows += [(f"Weight in the saved model: {name}", percent(share, 0)) for name, share in shares.items()]
    if size := figures["size_only"]:
        rows.append(("The feature that stands for size", size["feature"]))
    return section(f"{target}: the classifier", tables=[Listing(["Figure", "Value"], rows)])


def _comparison(target: str, figures: Mapping[str, Any]) -> Markup:
    """The thesis's grid."""
    grid, chosen = figures["comparison"], figures["chosen"]
    cells = dict.fromkeys(f"{row['features']} / {row['folds']}" for row in grid)
    tables = []
    for part, caption in (("validation", "cross-validation on the 70%"), ("test", "the test on the 30%")):
        rows = {row["classifier"]: [row["classifier"]] for row in grid}
        for row in grid:
            rows[row["classifier"]].append(percent(row[f"{part}_accuracy"], 0))
        tables.append(Listing(["Features / folds", *cells], list(rows.values()), f"Accuracy in {caption}"))
    words = (
        f"The saved model is the one with the best balanced accuracy in cross-validation: {chosen['classifier']}, with "
        f"{chosen['features']} features and {chosen['folds']} folds. The thesis reports instead the best of the "
        f"{len(grid)} test accuracies, here {percent(max(row['test_accuracy'] for row in grid), 0)}. That is chosen "
        "on the test patients, and so is too high."
    )
    return section(f"{target}: the classifiers compared", words, tables=tables)


def _by_status(result: Validated, icc: Mapping[str, float]) -> Markup:
    data, rows = result.data, result.metrics["by_status"]
    table, kind = comparisons.comparison_table(rows), "harmonised features" if data.has_sites else "features"
    shown = table.headings.index("t-test p")  # the t-tests are in metrics.json; here they would crowd out the ICC
    table = Listing(
        [*table.headings[:shown], "ICC"],
        [[*row[:shown], number(icc.get(row[0]), 2)] for row in table.rows],
        f"Medians and quartiles: the best {len(rows)} of {len(data.feature_names)} {kind}",
    )
    violins = comparisons.violin_chart(data.labels, harmonised_columns(result), rows[:VIOLINS])
    return section(f"{data.target}: features by status", comparisons.METHODS, tables=[table], charts=[violins])


def _stability(survey: ImageSurvey) -> Markup:
    heading, icc = "Stability under perturbed outlines", np.array(list(filter(np.isfinite, survey.icc.values())))
    if not len(icc):
        return section(heading, "Not measured: this needs the images and masks, and BSGI's own extractor.")
    with chart("How well each feature agrees across outlines.", xlabel="ICC(2,1)", ylabel="Features") as drawn:
        drawn.axes.stairs(*np.histogram(icc.clip(0, 1), bins=20, range=(0, 1)), fill=True, color=NEGATIVE)
        drawn.axes.axvline(STABLE_ICC, color=GREY, linestyle="--")
    words = (
        f"The outlines of {survey.lesions} lesions were each moved {PERTURBED_OUTLINES} times, by about a tenth of "
        f"their radius. {(icc > STABLE_ICC).sum()} of {len(icc)} features agreed with an ICC(2,1) above {STABLE_ICC}. "
        "All are in stability.csv."
    )
    return section(heading, words, charts=[drawn])


def _features(rows: TrainingSet) -> Markup:
    made_with = "from a table that does not say how they were made"
    if record := rows.facts.card_input["feature_settings"]:
        made_with = "made with " + "; ".join(
            f"{key} {value}" for key, value in record.items() if key != "format_version"
        )
    words = f"{len(rows.feature_names) - rows.clinical_count} features, {made_with}."
    if covariates := rows.facts.card_input["covariates"]:
        words += f" The clinical variables are {', '.join(each['column'] for each in covariates)}."
    if len({example.site for example in rows.examples}) > 1:
        words += " The sites' features were harmonised by ComBat, without the labels and inside each fold."
    if gaps := float(np.mean(~np.isfinite(rows.x))):
        words += f" {percent(gaps)} of their values are missing, and get the training fold's median."
    by_reason = defaultdict(list)
    for name, reason in rows.facts.set_aside.items():
        by_reason[reason].append(name)
    unused = [[reason, ", ".join(names[:MOST_LISTED]), len(names)] for reason, names in by_reason.items()]
    caption = "Not used as features. --keep and --drop overrule this."
    return section("Features", words, tables=[Listing(["Reason", "Columns", "In all"], unused, caption, words=2)])
