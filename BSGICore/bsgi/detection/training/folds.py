"""Splitting patients, and fitting and scoring one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from bsgi.cohorts import Workers, run_tasks
from bsgi.core.progress import Progress, Update, silent
from bsgi.detection.detector import load_network, network_arrays
from bsgi.detection.map_network import MapNetwork
from bsgi.detection.preparation import MapGrid
from bsgi.detection.recipes import DETECTORS
from bsgi.detection.thesis_networks import ThesisEnsemble
from bsgi.detection.training.fitting import Fitter
from bsgi.detection.training.map_fitting import MapFitter
from bsgi.detection.training.samples import Sample, is_plenty, labels_of
from bsgi.detection.training.settings import TrainingSettings
from bsgi.detection.training.thesis_fitting import ThesisFitter, new_ensemble
from bsgi.errors import BSGIError
from bsgi.learning.folds import assign_folds, patients_per_class
from bsgi.models import ModelCard
from bsgi.models.detection import Mark
from bsgi.models.devices import choose_device, exact_convolutions

_COLLAPSED = 1e-4  # range of scores


@dataclass(frozen=True, eq=False)
class Fold:
    name: str
    train: np.ndarray  # positions in the list of samples
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class FoldResult:
    arrays: dict[str, np.ndarray]
    scores: list[float]  # of the test images, before calibration
    marks: list[Mark | None]  # the best of each


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Images with the answers of networks that never saw their patients."""

    samples: list[Sample]
    scores: np.ndarray  # before calibration
    marks: list[Mark | None]
    folds: np.ndarray


def cross_validate(
    samples: Sequence[Sample],
    settings: TrainingSettings,
    card: ModelCard,
    start: dict[str, np.ndarray] | None,
    checkpoints: Path,
    workers: Workers,
    progress: Progress,
) -> tuple[dict[str, np.ndarray], HeldOut]:
    """The final network's arrays, and what is known about how well such a network does."""
    folds = plan_folds(samples, settings)
    # By default the folds run here in turn, where the loss can be shown and torch uses every core.
    here = not workers.scheduler and (workers.jobs or 1) == 1
    trainer = FoldTrainer(samples, settings, card, start, checkpoints, progress if here else silent)
    if here:
        results = [trainer(fold) for fold in folds]
    else:
        outcomes = run_tasks(trainer, folds, workers, stage="Folds", progress=progress, seconds_each=60)
        results = [outcome.result() for outcome in outcomes]
    return results[-1].arrays, HeldOut(
        [samples[index] for fold in folds for index in fold.test],
        np.concatenate([result.scores for result in results]),
        [mark for result in results for mark in result.marks],
        np.repeat(range(len(folds)), [len(fold.test) for fold in folds]),
    )


def deal(samples: Sequence[Sample], groups: int, rng: np.random.Generator) -> np.ndarray:
    """Each image's group. A patient stays in one group, and every group gets both labels."""
    labels, patients = labels_of(samples), [sample.patient for sample in samples]
    return assign_folds(labels, patients, min(groups, *patients_per_class(labels, patients)), rng)


def plan_folds(samples: Sequence[Sample], settings: TrainingSettings) -> list[Fold]:
    """The last fold's network is the one that is saved."""
    plenty = is_plenty(samples)
    count = settings.folds or (1 if plenty or settings.recipe == "thesis" else 5)
    groups = deal(samples, count if count > 1 else 10 if plenty else 5, np.random.default_rng(settings.seed))
    if count == 1:
        return [Fold("Training", np.flatnonzero(groups != 0), np.flatnonzero(groups == 0))]
    count = groups.max() + 1
    folds = [
        Fold(f"Fold {n + 1} of {count}", np.flatnonzero(groups != n), np.flatnonzero(groups == n)) for n in range(count)
    ]
    return [*folds, Fold("Training on all", np.arange(len(samples)), np.arange(0))]


@dataclass(frozen=True, eq=False)
class FoldTrainer:
    """Everything that fitting a fold needs, in a form that can be sent to a worker."""

    samples: Sequence[Sample]
    settings: TrainingSettings
    card: ModelCard  # a draft: its recipe and parameters are final
    start: dict[str, np.ndarray] | None
    checkpoints: Path
    progress: Progress

    def __call__(self, fold: Fold) -> FoldResult:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.settings.seed)
            fitter = self._fitter([self.samples[index] for index in fold.train])
        with exact_convolutions():
            checkpoint = self.checkpoints / f"{fold.name}.safetensors"
            network = fitter.fit(self.settings.seed, checkpoint, fold.name, self.progress)
        detector = DETECTORS[self.card.recipe](self.card, network)
        scores, marks = [], []
        for done, index in enumerate(fold.test, start=1):
            (detection,) = detector.detect([self.samples[index].view])
            scores.append(detection.score)
            marks.append(next(iter(detection.marks), None))
            self.progress(Update(f"{fold.name}: validating", done, len(fold.test)))
        if scores and np.ptp(scores) < _COLLAPSED:
            raise BSGIError(
                f"{fold.name}: the network collapsed, and gives every image the score {scores[0]:.3f}. "
                "No model was saved. Check the labels; then try more cases, epochs or another seed, in a new folder."
            )
        return FoldResult(network_arrays(network), scores, marks)

    def _fitter(self, samples: list[Sample]) -> Fitter:
        device, epochs = choose_device(self.settings.device), self.settings.epoch_count
        if self.settings.recipe == "default":
            arrays = (self.start or network_arrays(MapNetwork())) | {"calibration": np.array([1, 0], np.float32)}
            grid = MapGrid(**self.card.parameters["grid"])
            return MapFitter(load_network(MapNetwork, arrays, device), samples, grid, epochs, fresh=not self.start)
        rng = np.random.default_rng(self.settings.seed)
        groups = deal(samples, 16 if is_plenty(samples) else 6, rng)
        train, validation = ([samples[index] for index in np.flatnonzero(part)] for part in (groups != 0, groups == 0))
        arrays = self.start or network_arrays(new_ensemble(train, rng))
        return ThesisFitter(load_network(ThesisEnsemble, arrays, device), train, validation, epochs)
