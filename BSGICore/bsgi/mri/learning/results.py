"""What a finished training leaves beside its weights: the model's card, its metrics, its scores and its report."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.core.files import write_json
from bsgi.models import ModelCard
from bsgi.mri.learning.dataset import Example
from bsgi.mri.learning.fitting import best_epoch
from bsgi.mri.learning.recipes import MRISettings, draw_trial
from bsgi.reports.figures import GREY, POSITIVE, chart
from bsgi.reports.sections import Listing, section, write_sections
from bsgi.reports.validation import validation_section
from bsgi.runs import NOTICE, versions
from bsgi.statistics import Validation, validate
from bsgi.statistics.curves import youden_threshold
from bsgi.statistics.sample import Sample
from bsgi.tables import write_table

_NO_BETTER = "On unseen patients it was not shown to be better than chance."


@dataclass(frozen=True)
class Results:
    settings: MRISettings
    parts: dict[str, list[Example]]
    histories: dict[int, list[dict[str, float]]]  # by run
    best: list[int]  # the runs in the ensemble
    validation: list[dict[str, Any]]  # a row a breast
    test: list[dict[str, Any]]
    left_out: list[str]

    @cached_property
    def cutoff(self) -> float:
        return youden_threshold(Sample.of(*_columns(self.validation, "label", "score")))

    @cached_property
    def tested(self) -> Validation:
        labels, scores, patients = _columns(self.test, "label", "score", "patient")
        return validate(labels, scores, patients, self.cutoff, seed=self.settings.seed)

    def run_rows(self) -> list[dict[str, Any]]:
        rows = []
        for run, history in self.histories.items():
            trial = asdict(draw_trial(self.settings.resolved(), self.settings.seed, run))
            rows.append(
                {"run": run + 1, "in_ensemble": run in self.best, **best_epoch(history), **trial.pop("jitter"), **trial}
            )
        return sorted(rows, key=lambda row: -row["validation_auroc"])


def model_card(name: str, results: Results, checksums: dict[str, str]) -> ModelCard:
    settings, design, metrics = results.settings, results.settings.resolved().design, results.tested.metrics
    train = results.parts["train"]
    simulated = all(example.exam.simulated for example in train)
    figures = ("auroc", "auroc_ci95", "sensitivity", "sensitivity_ci95", "specificity", "specificity_ci95")
    tested_on = f"by breast, on {len({row['patient'] for row in results.test})} unseen patients"
    return ModelCard(
        name=name,
        task="mri",
        recipe=settings.recipe,
        score_meaning="How much a breast resembles the training exams' malignant ones, from 0 to 1.",
        input={
            "modality": "MR",
            "phases": "fat-suppressed T1 before contrast and the first two after",
            "coarsest_voxel_mm": max(example.exam.coarsest_mm for example in train),
        },
        thresholds={"cutoff": results.cutoff},
        training={
            "description": f"{len(train)} {'simulated ' * simulated}DCE exams; an ensemble of {len(results.best)}.",
            "settings": asdict(settings),
            "checksums": checksums,
            "versions": versions(),
        },
        simulated=simulated,
        performance={key: metrics[key] for key in figures} | {"validation": tested_on + " (simulated)" * simulated},
        parameters={"design": asdict(design), "test_augmentations": settings.test_augmentations},
        warnings=[] if (metrics["auroc_ci95"][0] or 0) > 0.5 else [_NO_BETTER],
    )


def write_results(out: Path, card: ModelCard, results: Results) -> None:
    about = {"notice": NOTICE, "runs": results.run_rows(), "left_out": results.left_out}
    write_json(out / "metrics.json", {results.settings.target: results.tested.metrics | about})
    write_table(out / "test_scores.csv", results.test)
    tested = validation_section(
        results.tested,
        "Test",
        "Each breast's malignant output, for patients who were used neither to train nor to choose epochs, runs or the "
        "cut-off. Intervals allow for a patient's two breasts being alike.",
    )
    sections = [section("Model", card.score_meaning, warnings=[card.caveat]), tested, _search(results), _data(results)]
    write_sections(out / "report.html", f"MRI model: {card.name}", sections, f"Recipe {card.recipe}")


def _search(results: Results) -> Markup:
    charts = []
    for key, label in (("loss", "Training loss"), ("validation_auroc", "Validation AUROC")):
        with chart(f"{label} of each run; those in the ensemble are coloured.", xlabel="Epoch", ylabel=label) as drawn:
            for run, history in results.histories.items():
                drawn.axes.plot(*_columns(history, "epoch", key), ".-", color=POSITIVE if run in results.best else GREY)
        charts.append(drawn)
    headings = {
        "run": "Run", "in_ensemble": "Used", "schedule": "Schedule", "validation_auroc": "AUROC", "epoch": "Epoch",
        "rate": "Rate", "weight_decay": "Decay", "scale": "Scale", "rotation_degrees": "Turn, °",
        "shift_mm": "Shift, mm", "dropout": "Dropout", "label_smoothing": "Smoothing", "stochastic_depth": "Depth drop",
    }  # fmt: skip
    rows = [[row[key] for key in headings] for row in results.run_rows()]
    text = "Each run keeps its best epoch on the validation patients, so their AUROC is optimistic."
    return section("Random search", text, tables=[Listing(list(headings.values()), rows, words=3)], charts=charts)


def _data(results: Results) -> Markup:
    rows = [[name, len({example.patient for example in part}), len(part)] for name, part in results.parts.items()]
    left_out = Listing(["Left out"], [[reason] for reason in results.left_out])
    return section("Data", "Split by patient.", tables=[Listing(["Part", "Patients", "Exams"], rows), left_out])


def _columns(rows: list[dict[str, Any]], *keys: str) -> list[np.ndarray]:
    return [np.array([row[key] for row in rows]) for key in keys]
