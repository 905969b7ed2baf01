"""What a detector's training leaves beside the model: its figures, held-out scores and a report with the errors."""

from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.core.files import write_json
from bsgi.detection.training.data import TrainingData
from bsgi.detection.training.validation import Validation
from bsgi.models import ModelCard
from bsgi.reports.page import number, picture_uri, render
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import estimate, validation_section
from bsgi.reports.view_pictures import grey_picture, outline_path
from bsgi.tables import write_table

_GALLERY_PICTURES = 12  # of each kind of error
_LISTED_ROWS = 200


def write_report(out: Path, card: ModelCard, validation: Validation, data: TrainingData, target: str) -> None:
    left_out = data.unread + data.set_aside
    figures = validation.found.metrics | card.performance | {"left_out": left_out, "caveat": card.caveat}
    write_json(out / "metrics.json", {target: figures})
    held_out = validation.held_out
    write_table(
        out / "held_out.csv",
        (
            {"source": s.view.source, "patient": s.patient, "label": s.label, "fold": fold + 1, "score": score}
            for s, fold, score in zip(held_out.samples, held_out.folds, validation.scores, strict=True)
        ),
    )
    source = "simulated" if card.simulated else "the table's"
    subsets = [(name, f["images"], estimate(f, "auroc")) for name, f in card.performance["subsets"].items()]
    sections = [
        _model_section(card),
        validation_section(
            validation.found, "Validation", f"Measured on {source} images, {card.performance['validation']}."
        ),
        section("Subsets", tables=[Listing(("Subset", "Images", "AUROC (95% interval)"), subsets)])
        if subsets
        else Markup(),
        _gallery(validation, label=1, heading="Missed positives"),
        _gallery(validation, label=0, heading="False alarms"),
        _left_out_section(left_out),
    ]
    write_sections(out / "report.html", f"Detector {card.name}", sections, subtitle=f"Recipe {card.recipe}")


def _model_section(card: ModelCard) -> Markup:
    low, high = (number(edge) for edge in card.thresholds["bands"])
    return section(
        "The model",
        f"Trained on {card.training['description']} Score: {card.score_meaning}.",
        f"The cut-off is {number(card.thresholds['cut_off'])}. Scores up to {low} are low; above {high}, high.",
        warnings=[card.caveat],
    )


def _gallery(validation: Validation, label: int, heading: str) -> Markup:
    samples = validation.held_out.samples
    wrong = [index for index, sample in enumerate(samples) if sample.label == label != validation.found.calls[index]]
    wrong.sort(key=lambda index: -abs(label - validation.scores[index]))
    pictures = [_picture(validation, index) for index in wrong[:_GALLERY_PICTURES]]
    return render("error_gallery.html", heading=heading, count=len(wrong), pictures=pictures)


def _picture(validation: Validation, index: int) -> dict[str, Any]:
    sample = validation.held_out.samples[index]
    pixels = sample.view.projection()
    return {
        "name": Path(sample.view.source).name,
        "score": validation.scores[index],
        "shape": np.shape(pixels),
        "uri": picture_uri(grey_picture(pixels)),
        "outline": "" if sample.mask is None else outline_path(sample.mask),
        "mark": validation.held_out.marks[index],
    }


def _left_out_section(reasons: list[str]) -> Markup:
    more = f" The first {_LISTED_ROWS} are below, and all are in metrics.json." * (len(reasons) > _LISTED_ROWS)
    rows = [[reason] for reason in reasons[:_LISTED_ROWS]]
    return section("Left out", f"Rows left out: {len(reasons):,}.{more}", tables=[Listing(["Reason"], rows)])
