"""The random search: networks fitted with drawn hyperparameters, of which the best make an ensemble."""

import copy
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import nn
from torch.nn import functional

from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import BSGIError
from bsgi.learning.epochs import Fitter, History
from bsgi.learning.examples import Dataset
from bsgi.learning.folds import assign_folds
from bsgi.learning.recipe import Fit, TrainingRun
from bsgi.models.devices import choose_device, torch_runner
from bsgi.models.runtime import Runner
from bsgi.mri.learning.network import BreastResNet, as_batch, placed, warped
from bsgi.mri.learning.pretrained import checkpoint_path, load_start
from bsgi.mri.learning.recipes import MALIGNANT, OUTPUTS, MRISettings, draw_trial, rate_at
from bsgi.mri.learning.scoring import Ensemble, random_terms, swapped
from bsgi.statistics import auroc

_VALIDATION_PART = 5  # a fifth of the training patients, which is 15% of all


def fit_ensemble(train: Dataset, test: Dataset, settings: MRISettings, run: TrainingRun) -> Fit:
    """Some training patients are kept back to choose epochs, runs and the cut-off. The estimator is the arrays."""
    search, rng = settings.resolved(), np.random.default_rng(settings.seed)
    choosing = assign_folds(train.labels, train.groups, _VALIDATION_PART, rng) == 0
    fitted, validation = (train.take(np.flatnonzero(part)) for part in (~choosing, choosing))
    # A callback cannot travel to another process; there, progress is counted in whole tasks.
    inner, outer = (run, replace(run, progress=silent)) if run.is_here else (replace(run, progress=silent), run)
    outcomes = list(
        outer.outcomes(partial(fit_run, fitted, validation, settings, inner), range(search.runs), "Runs", 60)
    )
    failed = [f"Run {number + 1}: {outcome.reason}" for number, outcome in enumerate(outcomes) if not outcome.ok]
    histories = {number: outcome.value for number, outcome in enumerate(outcomes) if outcome.ok}
    if len(histories) < search.ensemble:
        raise BSGIError(f"{failed[0]} Run the same command again to resume.")
    run.left_out.extend(failed)
    ranked = sorted(histories, key=lambda number: -best_epoch(histories[number])["validation_auroc"])
    best = [_checkpoint(run, number) for number in ranked[: search.ensemble]]
    inner_scores = np.full(len(train), np.nan)
    inner_scores[choosing], scores = outer.map(
        partial(_score_part, best, settings, inner), [validation, test], "Scoring", 60
    )
    runs = []
    for rank, number in enumerate(ranked):
        trial = asdict(draw_trial(search, settings.seed, number))
        row = {"run": number + 1, "in_ensemble": rank < search.ensemble, **best_epoch(histories[number])}
        runs.append(row | trial.pop("jitter") | trial | {"history": histories[number]})
    arrays = {f"{n:02d}/{name}": each for n, path in enumerate(best) for name, each in load_file(path).items()}
    return Fit(arrays, scores, inner_scores, details={"runs": runs})


def fit_run(train: Dataset, validation: Dataset, settings: MRISettings, run: TrainingRun, number: int) -> History:
    """Its checkpoint ends with the weights of the epoch that validated best."""
    with torch.random.fork_rng(devices=[]):
        fitter = ExamFitter(train, validation, settings, number)
        stage = f"Training run {number + 1} of {fitter.search.runs}"
        fitter.fit([settings.seed, number], _checkpoint(run, number), stage, run.progress)
    return fitter.history


def best_epoch(history: History) -> dict[str, float]:
    return max(history, key=lambda epoch: (epoch["validation_auroc"], -epoch["validation_loss"]))


def masked_loss(logits: torch.Tensor, labels: torch.Tensor, smoothing: float = 0.0) -> torch.Tensor:
    """Mean cross-entropy over the labels that are known."""
    known = ~labels.isnan()
    targets = labels.nan_to_num() * (1 - smoothing) + smoothing / 2
    total = functional.binary_cross_entropy_with_logits(logits.float(), targets, known.float(), reduction="sum")
    return total / known.sum().clamp(min=1)


class ExamFitter(Fitter):
    def __init__(self, train: Dataset, validation: Dataset, settings: MRISettings, number: int) -> None:
        self.search, self.validation, self.device = settings.resolved(), validation, choose_device(settings.device)
        self.trial = draw_trial(self.search, settings.seed, number)
        labels: dict[str, np.ndarray] = {}
        for example, malignant in zip(train.examples, train.labels, strict=True):
            four, output = (
                labels.setdefault(example.data.exam.path, np.full(len(OUTPUTS), np.nan)),
                MALIGNANT[example.part],
            )
            four[output - 1 : output + 1] = example.data.benign, malignant
        self.exams = list(labels.items())
        self.epochs, self.steps = self.search.epochs, math.ceil(len(self.exams) / self.search.batch)
        torch.manual_seed(int(np.random.default_rng([settings.seed, number, 1]).integers(2**62)))
        self.network = BreastResNet(self.search.design, self.trial.dropout, self.trial.stochastic_depth)
        if settings.start:
            load_start(self.network, checkpoint_path(settings.start))
        self.best = copy.deepcopy(self.network)
        self.state = nn.ModuleList([placed(self.network, self.device), self.best])
        self.optimizer = torch.optim.Adam(self.network.parameters(), weight_decay=self.trial.weight_decay)
        self.mixed = settings.precision == "mixed" or (settings.precision == "auto" and self.device.type == "cuda")
        # Cards before Ampere lack bfloat16, and float16 needs its gradients scaled.
        older_card = self.device.type == "cuda" and torch.cuda.get_device_capability(self.device)[0] < 8
        self.half = torch.float16 if older_card else torch.bfloat16
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.mixed and older_card)

    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        torch.manual_seed(int(rng.integers(2**62)))
        self.network.train()
        for step, indices in enumerate(np.array_split(rng.permutation(len(self.exams)), self.steps)):
            self.optimizer.param_groups[0]["lr"] = rate_at(self.trial, epoch + (step + 0.5) / self.steps, self.epochs)
            volumes, labels = [], []
            for path, four in (self.exams[index] for index in indices):
                mirror, voxels = bool(rng.random() < 0.5), torch.as_tensor(np.load(path)).to(self.device)
                terms = random_terms(voxels.shape[1:], self.search.design.spacing_mm, self.trial.jitter, rng, mirror)
                volumes.append(warped(voxels, *(torch.as_tensor(term).to(self.device) for term in terms)))
                labels.append(torch.tensor(swapped(four, mirror), dtype=torch.float32))
            yield self._step(as_batch(volumes), torch.stack(labels).to(self.device))

    def end_epoch(self) -> dict[str, float]:
        network = self.network.eval()
        score = torch_runner(lambda voxels: network(as_batch([voxels.float()]))[0].sigmoid(), self.device)
        scores, labels = _breast_scores(score, self.validation), self.validation.labels
        if not np.isfinite(scores).all():
            raise BSGIError("The network diverged: its scores are not numbers.")
        loss = -np.log(np.where(labels, scores, 1 - scores).clip(min=1e-7)).mean()
        figures = {"validation_auroc": auroc(labels, scores).value, "validation_loss": float(loss)}
        if best_epoch([*self.history, figures]) is figures:
            self.best.load_state_dict(self.network.state_dict())
        return figures

    def result(self) -> nn.Module:
        return self.best

    def _step(self, volumes: torch.Tensor, labels: torch.Tensor) -> float:
        try:
            with torch.autocast(self.device.type, self.half, enabled=self.mixed):
                logits = self.network(volumes)
            loss = masked_loss(logits, labels, self.trial.label_smoothing)
            self.scaler.scale(loss).backward()
        except torch.cuda.OutOfMemoryError as error:
            raise BSGIError(
                f"{self.device} has too little memory. Use a smaller --batch, or --recipe reduced."
            ) from error
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return loss.item()


def _checkpoint(run: TrainingRun, number: int) -> Path:
    return run.scratch / f"run-{number}.safetensors"


def _score_part(checkpoints: list[Path], settings: MRISettings, run: TrainingRun, part: Dataset) -> np.ndarray:
    ensemble = Ensemble(settings.resolved().design, list(map(load_file, checkpoints)), settings.device)
    return _breast_scores(
        lambda voxels: ensemble.scores(voxels, settings.test_augmentations).mean(axis=0), part, run.progress
    )


def _breast_scores(score: Runner, part: Dataset, progress: Progress = silent) -> np.ndarray:
    """`score` gives a prepared exam's four outputs."""
    paths, outputs = dict.fromkeys(example.data.exam.path for example in part.examples), {}
    for done, path in enumerate(paths):
        progress(Update("Scoring held-out exams", done, len(paths)))
        outputs[path] = score(np.load(path))
    return np.array([outputs[example.data.exam.path][MALIGNANT[example.part]] for example in part.examples], float)
