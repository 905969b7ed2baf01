"""`bsgi train mri`: the recipe that prepares exams, and scores each breast. Only fitting imports torch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from bsgi.cohorts import Workers
from bsgi.cohorts.workers import SECONDS_TO_START
from bsgi.core.files import file_checksum
from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset, Example, TrainingSet
from bsgi.learning.folds import Plan
from bsgi.learning.recipe import Fit, Recipe, Rows, TrainingRun
from bsgi.learning.thresholds import at_youden
from bsgi.learning.training import TrainingResult, train
from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard
from bsgi.models.model import Arrays
from bsgi.models.runtime import require_torch
from bsgi.mri.learning.labels import BOX_COLUMNS, labeller
from bsgi.mri.learning.preparation import CachedExam, cached_exam
from bsgi.mri.learning.recipes import MALIGNANT, Design, MRISettings
from bsgi.reading.dce.phases import ROLES
from bsgi.tables.cases import Case
from bsgi.tables.reader import TableSource

if TYPE_CHECKING:
    from markupsafe import Markup

_RUN_HEADINGS = {
    "run": "Run", "in_ensemble": "Used", "schedule": "Schedule", "validation_auroc": "AUROC", "epoch": "Epoch",
    "rate": "Rate", "weight_decay": "Decay", "scale": "Scale", "rotation_degrees": "Turn, °",
    "shift_mm": "Shift, mm", "dropout": "Dropout", "label_smoothing": "Smoothing", "stochastic_depth": "Depth drop",
}  # fmt: skip


class ExamBreast(NamedTuple):
    """An example's `data`. Its label is whether the breast has a cancer."""

    exam: CachedExam
    benign: float  # whether it has a benign lesion; NaN if that is not known


def train_mri(
    cases: TableSource,
    out: str | Path,
    settings: MRISettings | None = None,
    *,
    labels: TableSource | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
    **options: Any,
) -> TrainingResult:
    """Train the per-breast network on DCE exams, as `bsgi.train` does. `options`, such as `start`, replace settings.

    Example:
        >>> train_mri("cases.csv", "model", MRISettings(epochs=3)).card.performance["auroc"]
    """
    recipe = MRIRecipe(replace(settings or MRISettings(), **options))
    return train(recipe, cases, out, labels=labels, workers=workers, progress=progress)


class MRIRecipe(Recipe[MRISettings]):
    task, unit, settings_type, model_type = "mri", "breasts", MRISettings, "bsgi.mri.model:MRIModel"
    score_meaning = "How much a breast resembles the training exams' malignant ones, from 0 to 1."
    columns = (*BOX_COLUMNS, "date", "result")
    fewest_patients, calibrates, least_spread = 7, False, 1e-6
    seconds_to_start, usual_jobs = SECONDS_TO_START, 1  # an exam takes gigabytes
    seconds_to_load, seconds_to_score = 10, 120
    thresholds = staticmethod(at_youden)
    start_checksum = ""

    def label(self, rows: TrainingSet) -> TrainingSet:
        """An exam's labels depend on its date and on which breasts it shows, so they wait until it is read."""
        return rows

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Self:
        require_torch("Training an MRI network")
        from bsgi.models.devices import choose_device
        from bsgi.mri.learning.network import BreastResNet
        from bsgi.mri.learning.pretrained import checkpoint_path, load_start

        settings = self.settings
        on_cpu = not workers.scheduler and choose_device(settings.device).type == "cpu"
        if on_cpu and settings.device == "auto" and settings.recipe == "witowski":
            raise InputError(
                "The recipe witowski takes minutes for each exam in each epoch on a CPU, and no GPU was found. "
                "Use --recipe reduced, or insist with --device cpu."
            )
        if settings.start:  # a wrong file is refused before hours of work
            load_start(BreastResNet(settings.resolved().design), path := checkpoint_path(str(settings.start)))
            self.settings, self.start_checksum = replace(settings, start=str(path)), file_checksum(path)
        return self

    def record(self) -> dict[str, Any]:
        return super().record() | {"start": self.start_checksum}

    def load_all(self, rows: TrainingSet, run: TrainingRun) -> TrainingSet:
        """An example for each breast whose malignancy is known. Rows may share an exam."""
        rows, label = labeller(rows, self.settings)
        by_exam: dict[tuple[object, ...], list[Case]] = defaultdict(list)
        for case in (example.case for example in rows.examples):
            by_exam[case.patient, case.image, case.text("phases"), *map(case.path, ROLES)].append(case)
        sharing = {cases[0].row: cases for cases in by_exam.values()}
        cache = Path(self.settings.cache).absolute() if self.settings.cache else run.scratch / "exams"
        prepare = partial(_prepare, self.settings.resolved().design, cache)
        breasts, unlabelled = [], 0
        for example in run.loaded(prepare, [Example(cases[0]) for cases in sharing.values()], seconds=10):
            four = label(cases := sharing[example.case.row], example.data)
            known = {side: output for side, output in MALIGNANT.items() if not np.isnan(four[output])}
            unlabelled += 0 if known else len(cases)
            for side, output in known.items():
                case = replace(example.case, identity=example.case.identity._replace(side=side))
                labels, data = {rows.targets[0]: int(four[output])}, ExamBreast(example.data, four[output - 1])
                breasts.append(replace(example, case=case, labels=labels, data=data, part=side))
        return replace(rows, examples=breasts, unlabelled=unlabelled)

    def seconds_to_fit(self, data: Dataset) -> float:
        return 600 + 60 * len(data)

    def plan(self, data: Dataset) -> Plan:
        """A quarter is tested. Patients are dealt to the folds in turn, so the tested ones are spread out."""
        return Plan(20, tested=(1, 5, 9, 13, 17))

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        from bsgi.mri.learning.fitting import fit_ensemble

        return fit_ensemble(train, test, self.settings, run)

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        settings, design = self.settings, self.settings.resolved().design
        return replace(
            card,
            input={
                "modality": "MR",
                "phases": "fat-suppressed T1 before contrast and the first two after",
                "coarsest_voxel_mm": max(example.data.exam.coarsest_mm for example in rows.examples),
            },
            thresholds={"cutoff": card.thresholds["cut_off"]},
            training=card.training | {"start_checksum": self.start_checksum},
            parameters={"design": asdict(design), "test_augmentations": settings.test_augmentations},
        ), results[0].fit.estimator

    def tables(self, results: Sequence[Validated], rows: TrainingSet, held_out: Rows) -> dict[str, Rows]:
        return {"test_scores.csv": held_out}

    def sections(self, results: Sequence[Validated], rows: TrainingSet) -> Iterator["Markup"]:
        from bsgi.reports.figures import GREY, POSITIVE, chart
        from bsgi.reports.sections import Listing, section

        runs, charts = results[0].metrics["runs"], []
        for key, label in (("loss", "Training loss"), ("validation_auroc", "Validation AUROC")):
            with chart(
                f"{label} of each run; those in the ensemble are coloured.", xlabel="Epoch", ylabel=label
            ) as drawn:
                for run in runs:
                    points = np.transpose([(epoch["epoch"], epoch[key]) for epoch in run["history"]])
                    drawn.axes.plot(*points, ".-", color=POSITIVE if run["in_ensemble"] else GREY)
            charts.append(drawn)
        table = Listing(list(_RUN_HEADINGS.values()), [[run[key] for key in _RUN_HEADINGS] for run in runs], words=3)
        words = "Each run keeps its best epoch on a fifth of the training patients, so their AUROC is optimistic."
        yield section("Random search", words, tables=[table], charts=charts)


def _prepare(design: Design, cache: Path, example: Example) -> Example:
    exam = cached_exam(example.case, design, cache)
    return replace(example, data=exam, image=exam.digest, simulated=exam.simulated)
