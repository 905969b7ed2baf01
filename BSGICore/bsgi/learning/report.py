"""The training report: the verdict first, then the cohort, each target's evidence, and what was not used."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup

from bsgi.learning.front_matter import FrontMatter
from bsgi.learning.targets import TrainedTarget
from bsgi.learning.verdict import OWN, SITE_ONLY
from bsgi.models.card import ModelCard
from bsgi.reports import cohort, score_charts
from bsgi.reports.figures import GREY, POSITIVE, chart
from bsgi.reports.page import UNKNOWN, number, p_statement, p_value, percent
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import estimate, validation_section

_MOST_LISTED = 200
_BASELINES = {
    "clinical_only": "Clinical variables alone",
    "imaging_only": "Images alone",
    "size_only": "Size alone",
    SITE_ONLY: "Site alone",
}


def write_report(
    path: Path,
    card: ModelCard,
    trained: Sequence[TrainedTarget],
    front: FrontMatter,
    own_sections: Iterable[Markup],
    untrained: Sequence[str],
    notes: Sequence[str],
    left_out: Sequence[str],
) -> None:
    sections = [_summary(card, trained, untrained), cohort_section(front)]
    sections += [each for target in trained for each in _evidence(target)]
    caption = f"{len(left_out):,} rows could not be used. All are in metrics.json."
    unused = Listing(["Reason"], [[reason] for reason in left_out[:_MOST_LISTED]], caption)
    versions = ", ".join(f"{name} {version}" for name, version in card.training["versions"].items())
    made_with = f"Seed {card.training['seed']}. {versions}. Model checksum {card.checksum}."
    sections += [*own_sections, section("Data", card.training["description"], *notes, made_with, tables=[unused])]
    write_sections(path, f"Model {card.name}", sections, f"Recipe {card.task}/{card.recipe}")


def cohort_section(front: FrontMatter) -> Markup:
    tables = list(front.cohorts.values())
    return section("Who was analysed", charts=[front.flow]) + section("The cohort", cohort.METHODS, tables=tables)


def summary_table(trained: Sequence[TrainedTarget], caption: str) -> Listing:
    areas = {"auroc": "AUROC"}
    if any("sites" in target.metrics for target in trained):
        areas["auroc_within_site"] = "AUROC within sites"
    rows = [
        [
            target.name,
            "Better than chance" if target.metrics["better_than_chance"] else "No better than chance",
            f"{target.metrics['patients']} in {len(target.classes)} classes"
            if target.classes
            else f"{target.metrics['positive_patients']} / {target.metrics['negative_patients']}",
            *(estimate(target.metrics, name, 2) for name in areas),
            estimate(target.metrics, "balanced_accuracy", 0, as_percent=True),
        ]
        for target in trained
    ]
    return Listing(["Target", "Verdict", "Patients + / −", *areas.values(), "Balanced accuracy"], rows, caption, 2)


def _summary(card: ModelCard, trained: Sequence[TrainedTarget], untrained: Sequence[str]) -> Markup:
    return section(
        "Summary",
        f"Score: {card.score_meaning}",
        "A hospital, camera or protocol that was not in the data may give other figures.",
        warnings=[card.caveat, *(f"Not trained: {reason}" for reason in untrained)],
        tables=[summary_table(trained, "On patients that the scoring model had not seen, with 95% intervals")],
    )


def _evidence(target: TrainedTarget) -> Iterator[Markup]:
    yield classes_section(target) if target.classes else _validation(target)
    if OWN in target.metrics:
        yield _rivals(target)
    if "sites" in target.metrics:
        yield sites_section(target)
    if len(target.chance_aurocs):
        yield _chance(target)


def _validation(target: TrainedTarget) -> Markup:
    (result,) = target.parts
    cut_off, edges = result.calibration.thresholds
    words = (
        f"From {result.metrics['validation']}. Each case is judged with a calibration and a cut-off from other "
        f"patients. The saved model's cut-off is {number(cut_off)}, and its categories change at "
        f"{' and '.join(map(number, edges))}."
    )
    return validation_section(result.figures, f"{target.name}: validation", words)


def classes_section(target: TrainedTarget) -> Markup:
    figures, by_class = target.metrics, target.metrics["classes"]
    areas = {"auroc": "AUROC"} | ({"auroc_within_site": "Within sites"} if "sites" in figures else {})

    def row(name: str, patients: int, own: dict[str, object]) -> list[object]:
        return [name, patients, *(estimate(own, area) for area in areas), p_value(own.get("permutation_p"))]  # type: ignore[arg-type]

    rows = [row(name, own["positive_patients"], own) for name, own in by_class.items()]
    rows.append(row("Mean", figures["patients"], figures))
    confusion = [[name, *counts] for name, counts in zip(target.classes, figures["confusion"], strict=True)]
    tables = [
        Listing(["Class", "Patients", *areas.values(), "Permutation p"], rows, "Each class against the rest"),
        Listing(["True class", *target.classes], confusion, "The likeliest class of each row"),
    ]
    charts = [
        score_charts.roc_chart({name: part.figures for name, part in zip(target.classes, target.parts, strict=True)}),
        score_charts.calibration_chart({name: own["calibration_curve"] for name, own in by_class.items()}),
    ]
    words = (
        f"From {figures['validation']}. The AUROC is the "
        "unweighted mean over the classes. A row's probabilities are scaled to sum to 1. The likeliest class is right "
        f"in {estimate(figures, 'accuracy', 1, as_percent=True)} of the rows, and the commonest class in "
        f"{percent(figures['commoner_class_accuracy'])}."
    )
    return section(f"{target.name}: validation", words, tables=tables, charts=charts)


def _rivals(target: TrainedTarget) -> Markup:
    figures, within = target.metrics, "sites" in target.metrics
    areas = {"auroc": "AUROC"} | ({"auroc_within_site": "Within sites"} if within else {})
    clinical, size = figures.get("clinical_only"), figures.get("size_only")
    models = {"Images and clinical variables" if clinical else "This model": figures[OWN]}
    models |= {title: figures[key] for key, title in _BASELINES.items() if figures.get(key)}
    rows = [[title, *(estimate(own, name) for name in (*areas, "gain"))] for title, own in models.items()]
    answer, warnings = "", []
    if clinical:
        answer = "The images add to the clinical variables." if clinical["outdone"] else ""
        warnings += [] if answer else ["The images were not shown to add to the clinical variables."]
    if size and figures["better_than_chance"] and not size["outdone"]:
        warnings.append("Better than chance, but not clearly better than size alone.")
    words = (
        "All were validated in the same folds. Only patients of one fold are compared, which is fair to a model "
        "with many tied scores. The gain is the first row's AUROC less this row's"
        f"{', within sites' if within else ''}, with DeLong's paired interval, widened as the others are."
    )
    table = Listing(["Model", *areas.values(), "Gain"], rows, "With 95% intervals")
    return section(f"{target.name}: beside simpler models", answer, words, warnings=warnings, tables=[table])


def sites_section(target: TrainedTarget) -> Markup:
    figures = target.metrics
    areas = {"auroc": "AUROC"} | (
        {"auroc_left_out": "With the site left out"} if "auroc_site_left_out" in figures else {}
    )
    rows = [
        [site["site"] or "Not stated", site["patients"], percent(site.get("positive_share"), 0)]
        + [estimate(site, name) for name in areas]
        for site in figures["sites"]
    ]
    overall = [estimate(figures, name) for name in ("auroc_within_site", "auroc_site_left_out")]
    rows.append(["Within sites", figures["patients"], UNKNOWN, *overall[: len(areas)]])
    words = (
        "Sites may differ both in their images and in their patients, and a model can then score well by telling "
        "sites apart. The AUROC within sites compares only a positive and a negative of the same site, so that gains "
        "nothing. The verdict rests on it."
    )
    left_out = "Each site was also scored by a model of the other sites alone." if len(areas) > 1 else ""
    warnings = []
    if figures["auroc_within_site"] is None:
        warnings.append("No site has patients of each class, so the label cannot be told from the site.")
    table = Listing(["Site", "Patients", "Positive", *areas.values()], rows, "With 95% intervals")
    return section(f"{target.name}: by site", f"{words} {left_out}", warnings=warnings, tables=[table])


def _chance(target: TrainedTarget) -> Markup:
    figures, within = target.metrics, " within sites" if "sites" in target.metrics else ""
    caption = f"The AUROC{within} beside those of shuffled labels."
    with chart(caption, xlabel=f"AUROC{within}", ylabel="Shuffles") as drawn:
        drawn.axes.stairs(*np.histogram(target.chance_aurocs, bins=20), fill=True, color=GREY, label="Shuffled labels")
        area = figures.get("auroc_within_site", figures["auroc"])
        drawn.axes.axvline(0.5 if area is None else area, ymax=0.85, color=POSITIVE, label="True labels")
        drawn.axes.margins(y=0.2)
        drawn.axes.legend(loc="upper center", ncols=2)
    words = (
        f"The validation was repeated with {len(target.chance_aurocs)} shuffles of the patients' labels{within}: "
        f"{p_statement(figures['permutation_p'])}. A target is better than chance if p is at most 0.05 and the "
        f"interval of the AUROC{within} lies above 0.5. Cross-validated scores depend on each other, so that interval "
        "and the balanced accuracy's are widened by the extra spread that the shuffles show: "
        f"{figures['interval_widening']:.2f} times."
    )
    return section(f"{target.name}: the test for chance", words, charts=[drawn])
