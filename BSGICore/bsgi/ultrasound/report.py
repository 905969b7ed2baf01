"""The training report of an ultrasound model."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.models import ModelCard
from bsgi.reports.comparisons import comparison_section
from bsgi.reports.figures import GREY, NEGATIVE, POSITIVE, Chart, chart
from bsgi.reports.page import interval, number, percent
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import estimate, validation_section
from bsgi.statistics import compare_features
from bsgi.statistics.validation import FOCI, Validation
from bsgi.ultrasound.categories import CATEGORIES, SENSITIVITY
from bsgi.ultrasound.dataset import Masses, Trained


def write_report(
    path: Path, card: ModelCard, masses: Masses, trained: Trained, validation: Validation, metrics: Mapping[str, Any]
) -> None:
    subtitle = f"Recipe {card.recipe}. {card.training['description']} {card.caveat}"
    write_sections(
        path, f"Ultrasound BI-RADS model: {card.name}", _sections(card, masses, trained, validation, metrics), subtitle
    )


def _sections(
    card: ModelCard, masses: Masses, trained: Trained, validation: Validation, metrics: Mapping[str, Any]
) -> Iterator[Markup]:
    yield section(
        "BI-RADS categories",
        f"Every figure is for masses that the model had not seen: {trained.validation}. Score: {card.score_meaning}",
        _threshold_text(metrics),
        warnings=card.warnings,
        tables=[_category_table(metrics), _population_table(metrics)],
        charts=[_threshold_chart(masses, trained, metrics)],
    )
    yield validation_section(validation, "Validation", "BI-RADS 4 and 5 count as positive.", masses.joined_note)
    if trained.rivals:
        yield _ensemble_section(masses, trained, metrics)
    # Holm's correction is over every feature, not only those shown.
    columns = dict(zip(masses.names, masses.x[:, 0].T, strict=True))
    rows = compare_features(masses.labels, columns, masses.groups)
    by_name = {row["feature"]: row for row in rows}
    shown = [by_name[name] for name in trained.predictors if name in by_name] or rows
    heading = "Top predictors" if trained.predictors else "Descriptors by pathology"
    yield comparison_section(masses.labels, columns, shown, heading=heading)
    if masses.left_out:
        yield section("Rows left out", *masses.left_out)
    yield section("Provenance", card.training.get("credit", ""), f"Model checksum {card.checksum}.")


def _threshold_text(metrics: Mapping[str, Any]) -> str:
    fifth = f"BI-RADS 5 starts at {number(metrics['category_5_threshold'], 2)}, chosen for 98% specificity"
    if (spread := metrics["category_4_threshold_ci95"]) is None:
        return f"BI-RADS 3 needs more than 80% of the votes to be benign. {fifth} or else at a unanimous vote."
    return (
        f"BI-RADS 3 is a score under {number(metrics['category_4_threshold'], 3)}, chosen for {SENSITIVITY:.0%} "
        f"sensitivity. It rests on the few lowest-scoring cancers: with other patients like these it would lie at "
        f"{interval(spread)} (95% bootstrap interval). {fifth}."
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
    return Listing(["Population", "Masses", "AUROC (95% CI)", "Cancers in 4 or 5", "Benign masses in 3"], rows)


def _threshold_chart(masses: Masses, trained: Trained, metrics: Mapping[str, Any]) -> Chart:
    """For the ensembles, this is the paper's vote curve."""
    spread, cuts = metrics["category_4_threshold_ci95"], np.linspace(0, 1, 201)
    caption = (
        "Masses called correctly at each threshold. Lines mark the categories"
        + ", and the band the first one's interval" * bool(spread)
    )
    label = "Share of votes for malignant" if trained.rivals else "Score"
    with chart(
        f"{caption}.", wide=True, xlabel=label, ylabel="Called correctly (%)", xlim=(0, 1), ylim=(0, 101)
    ) as drawn:
        benign, malignant = (trained.scores[masses.labels == label][:, None] for label in (0, 1))
        drawn.axes.plot(cuts, 100 * (malignant >= cuts).mean(axis=0), color=POSITIVE, label="Malignant")
        drawn.axes.plot(cuts, 100 * (benign < cuts).mean(axis=0), color=NEGATIVE, label="Benign")
        drawn.axes.vlines(trained.thresholds, 0, 101, color=GREY, linestyle="--")
        if spread:
            drawn.axes.axvspan(*spread, color=GREY, alpha=0.15, linewidth=0)
        drawn.axes.legend(loc="lower center")
    return drawn


def _ensemble_section(masses: Masses, trained: Trained, metrics: Mapping[str, Any]) -> Markup:
    kinds = [
        [kind + " (chosen)" * (kind == metrics["kind"]), percent(metrics["tuning_accuracy"][kind]), number(area, 3)]
        for kind, area in metrics["auroc_by_kind"].items()
    ]
    relevant = [[name, percent(share)] for name, share in trained.predictors.items()]
    return section(
        "Ensembles",
        f"{metrics['stable_features']} of {len(masses.names)} features were stable under {masses.repeats_from}.",
        tables=[
            Listing(["Three ensembles of 100", "Balanced accuracy in tuning", "Held-out AUROC"], kinds),
            Listing(["Feature", "Voters with it among their 25 most relevant"], relevant),
        ],
    )
