"""The training report: the verdict first, then each target's evidence, then what was and was not used."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from markupsafe import Markup

from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard
from bsgi.reports.figures import GREY, POSITIVE, chart
from bsgi.reports.page import number, p_statement
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import estimate, validation_section

_MOST_LISTED = 200


def write_report(
    path: Path,
    card: ModelCard,
    results: Sequence[Validated],
    own_sections: Iterable[Markup],
    untrained: Sequence[str],
    notes: Sequence[str],
    left_out: Sequence[str],
) -> None:
    sections = [_summary(card, results, untrained)]
    for result in results:
        cut_off, edges = result.calibration.thresholds
        words = (
            f"From {result.metrics['validation']}. Each case is judged with a calibration and a cut-off from other "
            f"patients. The saved model's cut-off is {number(cut_off)}, and its categories change at "
            f"{' and '.join(map(number, edges))}."
        )
        sections.append(validation_section(result.figures, f"{result.data.target}: validation", words))
        if len(result.chance_aurocs):
            sections.append(_chance(result))
    caption = f"{len(left_out):,} rows could not be used. All are in metrics.json."
    unused = Listing(["Reason"], [[reason] for reason in left_out[:_MOST_LISTED]], caption)
    versions = ", ".join(f"{name} {version}" for name, version in card.training["versions"].items())
    made_with = f"Seed {card.training['seed']}. {versions}. Model checksum {card.checksum}."
    sections += [*own_sections, section("Data", card.training["description"], *notes, made_with, tables=[unused])]
    write_sections(path, f"Model {card.name}", sections, f"Recipe {card.task}/{card.recipe}")


def _summary(card: ModelCard, results: Sequence[Validated], untrained: Sequence[str]) -> Markup:
    rows = [
        [
            result.data.target,
            "Better than chance" if result.metrics["better_than_chance"] else "No better than chance",
            f"{result.metrics['positive_patients']} / {result.metrics['negative_patients']}",
            estimate(result.metrics, "auroc", 2),
            estimate(result.metrics, "balanced_accuracy", 0, as_percent=True),
        ]
        for result in results
    ]
    headings = ["Target", "Verdict", "Patients + / −", "AUROC", "Balanced accuracy"]
    return section(
        "Summary",
        f"Score: {card.score_meaning}",
        "A hospital, camera or protocol that was not in the data may give other figures.",
        warnings=[card.caveat, *(f"Not trained: {reason}" for reason in untrained)],
        tables=[
            Listing(headings, rows, "On patients that the scoring model had not seen, with 95% intervals", words=2)
        ],
    )


def _chance(result: Validated) -> Markup:
    with chart("The AUROC beside those of shuffled labels.", xlabel="AUROC", ylabel="Shuffles") as drawn:
        drawn.axes.stairs(*np.histogram(result.chance_aurocs, bins=20), fill=True, color=GREY, label="Shuffled labels")
        drawn.axes.axvline(result.metrics["auroc"], ymax=0.85, color=POSITIVE, label="True labels")
        drawn.axes.margins(y=0.2)
        drawn.axes.legend(loc="upper center", ncols=2)
    words = (
        f"The validation was repeated with {len(result.chance_aurocs)} shuffles of the patients' labels: "
        f"{p_statement(result.metrics['permutation_p'])}. A target is better than chance if p is at most 0.05 and the "
        "AUROC's interval lies above 0.5. Cross-validated scores depend on each other, so that interval and the "
        "balanced accuracy's are widened by the extra spread that the shuffles show: "
        f"{result.metrics['interval_widening']:.2f} times."
    )
    return section(f"{result.data.target}: the test for chance", words, charts=[drawn])
