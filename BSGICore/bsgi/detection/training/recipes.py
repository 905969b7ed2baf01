"""`bsgi train detector`: the two recipes for gamma views. Only fitting imports torch."""

import pkgutil
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bsgi import statistics
from bsgi.cohorts import Workers
from bsgi.cohorts.workers import SECONDS_TO_START
from bsgi.core.image import View
from bsgi.core.progress import Progress, Update, silent
from bsgi.detection.map_input import MapGrid
from bsgi.detection.preparation import THESIS_SHAPE, view_digest
from bsgi.detection.study import StudyView
from bsgi.detection.suitability import basic_objection, learn_ranges
from bsgi.detection.training.samples import LabelledView, is_plenty
from bsgi.detection.training.settings import TrainingSettings
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset, Example, TrainingSet
from bsgi.learning.folds import Plan, assign_folds, patients_per_class
from bsgi.learning.recipe import Fit, Recipe, TrainingRun
from bsgi.learning.thresholds import Thresholds, three_bands
from bsgi.learning.training import TrainingResult, train
from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard, read_arrays, read_card
from bsgi.models.detection import BANDS
from bsgi.models.model import Arrays, training_digests
from bsgi.models.runtime import require_torch
from bsgi.reading import Entry, entries_of_rows, group_studies, read_mask
from bsgi.reading.alignment import FLIP_NAMES
from bsgi.tables.cases import Case
from bsgi.tables.reader import TableSource

if TYPE_CHECKING:
    from markupsafe import Markup

    from bsgi.learning.epochs import Fitter
    from bsgi.models.chosen import ChosenModel

MOST_PIXELS = 2_000_000_000  # in all images together; they are held in memory, at 4 bytes each
_MOST_IN_STUDY = 64  # more views than this are not one visit
_UNCALIBRATED_SIDES = (64, 128)  # a gamma camera resolves no more along its field, and more pixels cost time


def train_detector(
    cases: TableSource,
    out: str | Path,
    settings: TrainingSettings | None = None,
    *,
    labels: TableSource | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
) -> TrainingResult:
    """Train or adapt a detector of lesions in gamma views, as `bsgi.train` does.

    Example:
        >>> train_detector("cases.csv", "model", TrainingSettings(epochs=2)).card.performance["auroc"]
    """
    settings = settings or TrainingSettings()
    recipe = MapRecipe(settings) if settings.recipe == "default" else ThesisDetectorRecipe(settings)
    return train(recipe, cases, out, labels=labels, workers=workers, progress=progress)


class DetectorRecipe(Recipe[TrainingSettings]):
    """What the two recipes share. An example's `data` is a `LabelledView`."""

    task, unit, categories, settings_type = "detector", "images", BANDS, TrainingSettings
    least_spread, seconds_to_load, seconds_to_start = 1e-4, 0.004, SECONDS_TO_START
    fits_in_turn = True
    inputs = staticmethod(entries_of_rows)
    ignored_traits: tuple[str, ...] = ()
    start: ModelCard | None = None
    start_arrays: Arrays | None = None

    @staticmethod
    def adapted(inputs: Sequence[Entry], model: "ChosenModel") -> Sequence[Entry]:
        """Each with its study."""
        studies: dict[Entry, tuple[Entry, ...]] = {}
        for study in group_studies(each for each in inputs if each.side and each.view and not each.problem):
            distinct = tuple({(each.source, each.identity): each for each in study.items}.values())
            studies |= dict.fromkeys(study.items, distinct if 1 < len(distinct) <= _MOST_IN_STUDY else ())
        return [replace(each, read_with=studies.get(each, ())) for each in inputs]

    @abstractmethod
    def fitter(self, train: Dataset) -> "tuple[Fitter, dict[str, Any]]":
        """How the network is trained, and the card's parameters."""

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Self:
        rows.table.column("image")
        if not workers.scheduler:
            require_torch("Training a detector")
        if name := self.settings.starting_model:
            self.start = card = read_card(name)
            if (card.task, card.recipe) != (self.task, self.settings.recipe):
                raise InputError(
                    f"{name} is a {card.task} model of the recipe {card.recipe!r}, "
                    f"so a detector of the recipe {self.settings.recipe!r} cannot start from it."
                )
            self.start_arrays = read_arrays(name, card)
            self.learnt_before = training_digests(card, self.start_arrays)
        return self

    def record(self) -> dict[str, Any]:
        return super().record() | {"start": self.start and self.start.checksum}

    def load_all(self, rows: TrainingSet, run: TrainingRun) -> TrainingSet:
        examples, pixels = [], 0
        here = replace(run, workers=Workers(run.workers.jobs))  # the images are held in this process
        for example in here.loaded(_read, [each for each in rows.examples if each.is_labelled], self.seconds_to_load):
            examples.append(example)
            if (pixels := pixels + sum(head.size for head in example.data.view.heads)) > MOST_PIXELS:
                raise InputError(
                    f"{rows.table.source}: its images hold over {MOST_PIXELS:,} pixels, which is the limit."
                )
        return replace(rows, examples=examples)

    def merge(self, repeats: Sequence[Example]) -> Example:
        """Rows may name one view for its two heads, or for each of its lesions."""
        masks = [each.data.mask for each in repeats if each.data.mask is not None]
        return replace(repeats[0], data=replace(repeats[0].data, mask=np.any(masks, axis=0) if masks else None))

    def plan(self, data: Dataset) -> Plan:
        plenty = is_plenty([example.data for example in data.examples])
        folds = self.settings.folds or (1 if plenty or self.settings.recipe == "thesis" else 5)
        return Plan(folds) if folds > 1 else Plan(10 if plenty else 5, tested=(0,))

    def seconds_to_fit(self, data: Dataset) -> float:
        return 60 + len(data)

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        import torch

        from bsgi.detection.networks import network_arrays
        from bsgi.models.devices import exact_convolutions

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            fitter, parameters = self.fitter(train)
        with exact_convolutions():
            checkpoint = run.scratch / f"fold-{run.fold}.safetensors"
            arrays = network_arrays(fitter.fit([self.settings.seed], checkpoint, run.stage, run.progress))
        bands = {"bands": [0, 1]}  # they follow from the scores below
        draft = ModelCard("", self.task, self.settings.recipe, "", {"ranges": {}}, bands, {}, False, {}, parameters)
        detector = pkgutil.resolve_name(self.model_type)(draft, arrays, self.settings.device)
        views, scores, marks = [example.data.view for example in test.examples], {}, {}
        for study in group_studies(views):
            for view, detection in zip(study.items, detector.detect(study.items), strict=True):
                scores[view], marks[view] = detection.score, next(iter(detection.marks), None)
            run.progress(Update(f"{run.stage}: validating", len(scores), len(test)))
        return Fit(
            (parameters, arrays), np.array([scores[view] for view in views]), notes=[marks[view] for view in views]
        )

    def figures(self, result: Validated, rows: TrainingSet, run: TrainingRun) -> dict[str, Any]:
        """The AUROC for each camera, and for malignant against benign lesions where the table has a `pathology`."""
        held = result.held_out.data
        cameras = np.array([example.data.view.camera or "unknown" for example in held.examples])
        pathology = np.array([example.case.text("pathology").casefold() for example in held.examples])
        subsets = {f"camera {name}": (cameras == name, held.labels) for name in set(cameras) if any(cameras != name)}
        subsets["malignant against benign"] = (np.isin(pathology, ("malignant", "benign")), pathology == "malignant")
        figures = {}
        for name, (chosen, truth) in sorted(subsets.items()):
            if len(set(truth[chosen])) == 2:
                area = statistics.auroc(truth[chosen], result.held_out.scores[chosen], held.groups[chosen])
                figures[name] = {"images": int(chosen.sum()), "auroc": area.value, "auroc_ci95": area.ci95}
        return {"images": len(held), "subsets": figures}

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        (result,), samples = results, [example.data for example in rows.examples]
        parameters, arrays = result.fit.estimator
        meaning = f"Suspicion that the image is positive, as the training table's column {rows.targets[0]!r} defined it"
        if any(each.data.label and each.case.text("pathology").casefold() == "benign" for each in rows.examples):
            meaning = "Suspicion of a lesion, benign or malignant, against none"
        training: dict[str, Any] = card.training | {
            "images": len(samples),
            "positive_images": sum(sample.label for sample in samples),
            "images_with_masks": sum(sample.mask is not None for sample in samples),
            "cameras": dict(Counter(sample.view.camera or "unknown" for sample in samples)),
            "started_from": self.start and {"name": self.start.name, "checksum": self.start.checksum},
            "epochs": self.settings.epoch_count,
        }
        if self.start:
            origin = " (simulated images)" if self.start.simulated else ""
            training["description"] += f" It started from the model {self.start.name!r}{origin}."
        warnings, cells = list(card.warnings), Counter((sample.view.camera, sample.label) for sample in samples)
        # Balanced batches remove the camera as a clue, unless one camera has only one label to offer.
        if any(count >= len(samples) / 10 and not cells[camera, 1 - label] for (camera, label), count in cells.items()):
            warnings.append("One camera gave images of one label only, so the model may be telling cameras apart.")
        ranges = learn_ranges((sample.view for sample in samples), rows.patients, self.ignored_traits)
        return replace(
            card,
            score_meaning=meaning,
            input={"modality": "NM", "ranges": ranges},
            training=training,
            performance=card.performance | {name: result.metrics[name] for name in ("images", "subsets")},
            parameters=parameters,
            warnings=warnings,
        ), arrays

    def sections(self, results: Sequence[Validated], rows: TrainingSet) -> Iterable["Markup"]:
        from bsgi.detection.training.report import sections

        return sections(results[0])


class MapRecipe(DetectorRecipe):
    model_type = "bsgi.detection.map_detector:MapDetector"
    ignored_traits = ("matrix_mm",)  # padding is cut away
    thresholds = staticmethod(three_bands)

    def fitter(self, train: Dataset) -> "tuple[Fitter, dict[str, Any]]":
        from bsgi.detection.networks import MapNetwork, load_network, network_arrays
        from bsgi.detection.training.map_fitting import MapFitter

        samples, grid = [example.data for example in train.examples], MapGrid()
        if not any(sample.view.geometry.spacing_mm for sample in samples):
            side = np.clip(np.median([max(sample.view.heads[0].shape) for sample in samples]), *_UNCALIBRATED_SIDES)
            grid = MapGrid(pixel_mm=None, uncalibrated_side=int(side))
        grid = replace(grid, reads_studies=_are_breasts([sample.view for sample in samples]))
        arrays = {**(self.start_arrays or network_arrays(MapNetwork())), "calibration": np.array([1, 0], np.float32)}
        network = load_network(MapNetwork, arrays, self.settings.device)
        return MapFitter(network, samples, grid, self.settings.epoch_count, not self.start), {"grid": asdict(grid)}

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        """The network is calibrated on its logit."""
        fit = super().fit(train, test, run)
        scores = fit.scores.clip(1e-30, 1 - 1e-7)
        return replace(fit, scores=np.log(scores / (1 - scores)))

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        card, arrays = super().export(card, results, rows)
        slope_and_offset = list(vars(results[0].calibration.curve).values())
        return card, {**arrays, "calibration": np.array(slope_and_offset, np.float32)}


class ThesisDetectorRecipe(DetectorRecipe):
    model_type = "bsgi.detection.thesis_detector:ThesisDetector"
    calibrates = False

    @staticmethod
    def thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
        return Thresholds(0.5, (0.25, 0.5))

    def fitter(self, train: Dataset) -> "tuple[Fitter, dict[str, Any]]":
        from bsgi.detection.networks import ThesisEnsemble, load_network, network_arrays
        from bsgi.detection.training.thesis_fitting import ThesisFitter, new_ensemble

        rng, samples = np.random.default_rng(self.settings.seed), [example.data for example in train.examples]
        parts = min(16 if is_plenty(samples) else 6, *patients_per_class(train.labels, train.groups))
        choosing = assign_folds(train.labels, train.groups, parts, rng) == 0
        fitted, chosen_on = ([samples[at] for at in np.flatnonzero(part)] for part in (~choosing, choosing))
        arrays = self.start_arrays or network_arrays(new_ensemble(fitted, rng))
        network = load_network(ThesisEnsemble, arrays, self.settings.device)
        return ThesisFitter(network, fitted, chosen_on, self.settings.epoch_count), {"input_shape": THESIS_SHAPE}


def _are_breasts(views: Sequence[View]) -> bool:
    """Whether most hang from a chest wall and end in air. The recipe also learns from other gamma images."""
    breasts = [StudyView(view).breast for view in views[:: max(len(views) // 100, 1)]]
    return bool(np.mean([bool(breast and breast.nipple) for breast in breasts]) > 0.65)


def _read(example: Example) -> Example:
    case, (label,) = example.case, example.labels.values()
    view = replace(example.data.read(), time_frames=None)
    if reason := basic_objection(view):
        raise InputError(f"{view.source} cannot be used: {reason}.")
    view = replace(view, camera=case.text("camera") or view.camera)
    # A negative image's mask, such as a benign lesion's, outlines nothing that the network should mark.
    mask = _mask(case, example.data, view) if label else None
    data = LabelledView(view, label, mask if mask is not None and mask.any() else None)
    # The held-out scores must say which breast they are of, even if only the header does.
    case = replace(example.case, identity=example.case.identity._replace(side=view.side))
    return replace(example, case=case, data=data, image=view_digest(view), simulated=view.simulated)


def _mask(case: Case, entry: Entry, view: View) -> np.ndarray | None:
    """In head 1's orientation. A mask on head 2's own file is needed only if head 1's row has none."""
    if not (case.mask and case.image):
        return None
    if case.image.absolute() == entry.paths[0]:
        return read_mask(case.mask, view)
    if entry.case and entry.case.mask:
        return None
    flip = next(flip for flip, name in FLIP_NAMES.items() if name == view.details["head_2"])
    return np.flip(read_mask(case.mask, view), flip)
