"""`bsgi train outliner`: four networks that outline, and a classifier that learns from their held-out outlines.

Each network is trained without one fold of the patients. So the four folds validate it, and nothing is trained twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from bsgi import statistics
from bsgi.classifiers.training_range import TrainingRange
from bsgi.cohorts import Workers
from bsgi.cohorts.workers import SECONDS_TO_START
from bsgi.core.boxes import bounds
from bsgi.core.progress import Update
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset, Example, TrainingSet
from bsgi.learning.folds import Plan
from bsgi.learning.hub import downloaded
from bsgi.learning.recipe import Fit, TrainingRun
from bsgi.learning.settings import RecipeSettings
from bsgi.learning.thresholds import fit_calibration
from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard, read_arrays, read_card
from bsgi.models.estimators import Step
from bsgi.models.model import Arrays, training_digests
from bsgi.models.runtime import require_torch
from bsgi.reading import read_case_image
from bsgi.tables.labels import value_key
from bsgi.ultrasound import learner
from bsgi.ultrasound.finder import FOUND_AT, SHIPPED_MODEL, Finder
from bsgi.ultrasound.lexicon import NETWORK
from bsgi.ultrasound.mass import read_masses
from bsgi.ultrasound.outliner.ensemble import Outliner
from bsgi.ultrasound.outliner.trial import SAME_MASS, HeldOutMass, validate_on
from bsgi.ultrasound.outliner.windows import Window, cut
from bsgi.ultrasound.recipes import SonogramRecipe, soft_labels
from bsgi.ultrasound.screen import ScanArea, Screen

if TYPE_CHECKING:
    from bsgi.ultrasound.outliner.network import OutlineNetwork

NETWORKS, MOST_IMAGES = 4, 2000  # the images are held in memory, at about 5 MB each
IMAGENET, IMAGENET_MODEL = "imagenet", "timm/mobilenetv3_large_100.ra_in1k"
_LEAST_STRENGTH = 1.0  # log-odds; the highest whole number that 98% of the held-out cancers of BrEaST reach
_HEADLINES = ("auroc", "sensitivity", "specificity")
_LONGEST_SIDE = 640  # pixels that are kept for training


@dataclass(frozen=True, kw_only=True)
class OutlinerSettings(RecipeSettings):
    """The options of `bsgi train outliner`."""

    start: str = SHIPPED_MODEL  # a model with networks; or `imagenet`, or the file of those weights
    epochs: int | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "start", str(self.start))
        self._require_within({"epochs": (1, 10_000)})

    @property
    def starts_from_imagenet(self) -> bool:
        return self.start == IMAGENET or self.start.endswith(".safetensors")


class _Fold(NamedTuple):
    """A network, and how it did on the examples that it had not seen."""

    arrays: Arrays
    test: Dataset
    trials: list[HeldOutMass]
    normals_marked: list[bool]


class _Ensemble(NamedTuple):
    """What is saved beside the classifier."""

    outliner: Outliner
    x: np.ndarray
    patients: list[str]


class OutlinerRecipe(SonogramRecipe[OutlinerSettings]):
    """An example's `data` is its scan area and its mask. A row labelled `normal` needs no mask."""

    settings_type, seconds_to_start, fits_in_turn = OutlinerSettings, SECONDS_TO_START, True
    normals: Sequence[Example] = ()
    start_checksum = ""

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Self:
        super().suited_to(rows, workers)
        if len(rows.examples) > MOST_IMAGES:
            raise InputError(f"{rows.table.source} has {len(rows.examples):,} rows, and the limit is {MOST_IMAGES:,}.")
        if not workers.scheduler:
            require_torch("Training an outliner")
        if not self.settings.starts_from_imagenet:
            card = read_card(self.settings.start)
            if card.recipe != self.settings.recipe:
                raise InputError(f"{self.settings.start} has no networks that outline. Start from `{SHIPPED_MODEL}`.")
            self.start_checksum = card.checksum
            self.learnt_before = training_digests(card, read_arrays(self.settings.start, card))
        return self

    def record(self) -> dict[str, Any]:
        return super().record() | {"start_checksum": self.start_checksum}

    def load(self, example: Example) -> Example:
        """The networks learn every part of a mask, and the classifier the largest."""
        case = example.case
        if not case.mask and value_key(case.text(self.settings.target or "label")) == "normal":
            screen = Screen(read_case_image(case, "US"))
            if objection := screen.objection_to_searching:
                raise InputError(f"{case.image}: {objection}.")
            pane = screen.searchable[0]
            return replace(example, data=_reduced(pane, np.zeros_like(pane.area)), image=screen.digest)
        screen, mass = self.largest_mass(example)
        pane, parts = screen.pane_round(bounds(mass.mask)), [part.mask for part in read_masses(case)]
        data, values = _reduced(pane, np.any(parts, axis=0)[pane.box]), np.array(list(mass.descriptors.values()))
        return replace(example, data=data, values=values, image=screen.digest, simulated=mass.image.simulated)

    def load_all(self, rows: TrainingSet, run: TrainingRun) -> TrainingSet:
        loaded = super().load_all(rows, run).examples
        self.normals = [each for each in loaded if each.values is None]
        masses = [each for each in loaded if each.values is not None]
        names = list(self.largest_mass(masses[0])[1].descriptors) if masses else []
        return replace(rows, examples=masses, feature_names=names)

    def plan(self, data: Dataset) -> Plan:
        return Plan(NETWORKS, refits=False)

    def seconds_to_fit(self, data: Dataset) -> float:
        return 120

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        """One network, with its trials. `combine` fits the classifiers."""
        trained, tested, normals = set(train.patients), set(test.patients), self.normals
        only_normal = sorted({each.case.patient for each in normals} - trained - tested)
        tested.update(only_normal[run.fold :: NETWORKS])
        arrays = self._trained(train, [each for each in normals if each.case.patient not in tested], run)
        finder, trials = Finder(Outliner([arrays]), _LEAST_STRENGTH), []
        for done, example in enumerate(test.examples):
            run.progress(Update(f"{run.stage}: validating", done, len(test)))
            screen, mass = self.largest_mass(example)
            trials.append(validate_on(finder, screen, mass, self.random_for(mass)))
        searches = (finder.outliner.search(each.data[0]) for each in normals if each.case.patient in tested)
        marked = [any(place.strength >= _LEAST_STRENGTH for place in places) for places in searches]
        return Fit(_Fold(arrays, test, trials, marked), np.zeros(len(test)))

    def combine(self, fits: list[Fit]) -> list[Fit]:
        """A classifier for each fold, from the other folds' trials, and then one from all."""
        folds: list[_Fold] = [fit.estimator for fit in fits]
        combined, alone = [], []
        for fold in folds:
            step, inner_scores, data = _classifier([other for other in folds if other is not fold])
            combined.append(Fit(None, step(np.array([each.versions[0, 0] for each in fold.trials])), inner_scores))
            curve = fit_calibration(inner_scores, data.labels, data.weights)
            cut_off = self.thresholds(curve(inner_scores), data.labels, data.weights).cut_off
            scores = (curve(step(each.found)).max(initial=0) for each in fold.trials)
            alone += [(score, score > 0 and score >= cut_off) for score in scores]
        step, inner_scores, data = _classifier(folds)
        x = np.array([each.versions[0, 0] for fold in folds for each in fold.trials])
        self.ensemble = _Ensemble(Outliner([fold.arrays for fold in folds]), x, data.patients)
        return [*combined, Fit(step, np.empty(0), inner_scores, details={"outlining": _figures(folds, alone)})]

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        card, arrays = super().export(card, results, rows)
        card = replace(
            card,
            thresholds=card.thresholds | {FOUND_AT: _LEAST_STRENGTH},
            parameters=card.parameters | {"features": [*rows.feature_names, NETWORK]},
            performance=card.performance | {"outlining": results[0].metrics["outlining"]},
        )
        ranges = TrainingRange.of(self.ensemble.x, self.ensemble.patients)._asdict()
        return card, {**arrays, **ranges, **self.ensemble.outliner.arrays()}

    def _trained(self, train: Dataset, normals: Sequence[Example], run: TrainingRun) -> Arrays:
        """In half precision, as they are saved."""
        import torch

        from bsgi.models.devices import choose_device, exact_convolutions
        from bsgi.ultrasound.outliner.fitting import OutlineFitter
        from bsgi.ultrasound.outliner.samples import Outlined

        settings = self.settings
        suspicions = [*soft_labels(train), *[np.nan] * len(normals)]
        pictures = (each.data for each in (*train.examples, *normals))
        sources = [Outlined(grey, mask, each) for (grey, mask), each in zip(pictures, suspicions, strict=True)]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed + run.fold)
            network = self._starting_network(run.fold)
        epochs = settings.epochs or (70 if settings.starts_from_imagenet else 10)
        fitter = OutlineFitter(sources, epochs, network, choose_device(settings.device))
        with exact_convolutions():
            checkpoint = run.scratch / f"fold-{run.fold}.safetensors"
            state = fitter.fit([settings.seed, run.fold], checkpoint, run.stage, run.progress).state_dict()
        return {
            name: each.cpu().half().contiguous().numpy() for name, each in state.items() if each.is_floating_point()
        }

    def _starting_network(self, fold: int) -> "OutlineNetwork":
        import torch
        from safetensors.torch import load_file

        from bsgi.ultrasound.outliner.network import OutlineNetwork

        network, start = OutlineNetwork(), self.settings.start
        if not self.settings.starts_from_imagenet:
            outliner = Outliner.saved_in(read_arrays(start, read_card(start)))
            assert outliner
            network.load_state_dict({name: torch.tensor(each) for name, each in outliner.members[fold].items()})
            return network
        path = downloaded(IMAGENET_MODEL) if start == IMAGENET else Path(start)
        try:
            network.start_from(load_file(path))
        except Exception as error:  # a missing file, another format or another network: the remedy is the same
            raise InputError(f"{path} does not hold the weights of {IMAGENET_MODEL}: {error}") from error
        return network


def _reduced(pane: ScanArea, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On square pixels, and no more of them than training can use."""
    sides = np.multiply(mask.shape, (pane.tallness, 1))
    shape, whole = tuple((sides * min(_LONGEST_SIDE / sides.max(), 1)).round().astype(int)), Window(0, 0, *mask.shape)
    return cut(pane.grey, whole, shape), cut(mask.astype(np.float32), whole, shape) > 0.5


def _joined(folds: Sequence[_Fold]) -> Dataset:
    tests = [fold.test for fold in folds]
    labels, groups = (np.concatenate([getattr(test, name) for test in tests]) for name in ("labels", "groups"))
    return replace(tests[0], examples=[each for test in tests for each in test.examples], labels=labels, groups=groups)


def _classifier(folds: Sequence[_Fold]) -> tuple[Step, np.ndarray, Dataset]:
    """It learns each mass twice, as given and as the network drew it. Scores and examples are in the table's order."""
    data = _joined(folds)
    order = np.argsort([example.case.row for example in data.examples])
    data, versions = data.take(order), np.array([each.versions for fold in folds for each in fold.trials])[order]
    x, count = np.concatenate(versions.swapaxes(0, 1)), len(data.feature_names)
    fitted = learner.fit(
        x[..., :count], data.feature_names, np.tile(soft_labels(data), 2), np.tile(data.groups, 2), outlines=2
    )
    step, inner_scores = learner.with_network(*fitted, x[:, 0, count], count)
    return step, inner_scores[: len(data)], data


def _figures(folds: Sequence[_Fold], alone: Sequence[tuple[float, bool]]) -> dict[str, Any]:
    """`alone` has each image's score and call where no mask is given."""
    data, (scores, calls) = _joined(folds), zip(*alone, strict=True)
    trials, marked = ([each for fold in folds for each in getattr(fold, name)] for name in ("trials", "normals_marked"))
    overlaps = {prompt: np.array([each.overlaps[prompt] for each in trials]) for prompt in trials[0].overlaps}
    without_masks = statistics.validate(data.labels, np.array(scores), data.groups, calls=np.array(calls)).metrics
    return {
        **{prompt: statistics.dice_summary(values, data.groups) for prompt, values in overlaps.items()},
        "cancers_found": np.mean(overlaps["unprompted"][data.labels == 1] >= SAME_MASS),
        "normals_marked": np.mean(marked) if marked else None,
        "without_masks": {name: value for name, value in without_masks.items() if name.startswith(_HEADLINES)},
    }
