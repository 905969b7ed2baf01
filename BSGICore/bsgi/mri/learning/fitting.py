"""One run of the search: a network fitted with one set of hyperparameters, resumable after any epoch."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load
from torch.nn import functional

from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import BSGIError
from bsgi.learning.checkpoints import restore_state, save_tensors, state_tensors
from bsgi.models.devices import choose_device
from bsgi.mri.learning.augmentation import augmented, swapped
from bsgi.mri.learning.dataset import Example, breast_rows
from bsgi.mri.learning.network import BreastResNet, as_batch, placed
from bsgi.mri.learning.pretrained import load_start
from bsgi.mri.learning.recipes import MRISettings, Trial, draw_trial, rate_at
from bsgi.mri.learning.scoring import ensemble_scores
from bsgi.statistics import auroc

_PREFIXES = ("network/", "")


@dataclass(frozen=True)
class Search:
    """What all runs share."""

    settings: MRISettings
    train: Sequence[Example]
    validation: Sequence[Example]
    folder: Path
    start: Path | None = None
    device: str = "auto"

    def best_weights(self, run: int) -> Path:
        return self.folder / f"run-{run}-best.safetensors"

    def checkpoint(self, run: int) -> Path:
        return self.folder / f"run-{run}-last.safetensors"


def fit_run(search: Search, run: int, progress: Progress = silent) -> list[dict[str, float]]:
    """Train, keep the epoch with the best validation AUROC, and return each epoch's figures."""
    fit = _Fit(search, run, choose_device(search.device))
    history = fit.resume()
    for epoch in range(len(history), fit.recipe.epochs):
        history.append({"epoch": epoch + 1, "loss": fit.train_epoch(epoch, progress), **fit.validate()})
        if best_epoch(history) is history[-1]:
            save_tensors(search.best_weights(run), fit.network.state_dict())
        fit.save(history)
    return history


def best_epoch(history: Sequence[dict[str, float]]) -> dict[str, float]:
    return max(history, key=lambda epoch: (epoch["validation_auroc"], -epoch["validation_loss"]))


def masked_loss(logits: torch.Tensor, labels: torch.Tensor, smoothing: float = 0.0) -> torch.Tensor:
    """Mean cross-entropy over the labels that are known."""
    known = ~labels.isnan()
    targets = labels.nan_to_num() * (1 - smoothing) + smoothing / 2
    total = functional.binary_cross_entropy_with_logits(logits.float(), targets, known.float(), reduction="sum")
    return total / known.sum().clamp(min=1)


class _Fit:
    def __init__(self, search: Search, run: int, device: torch.device) -> None:
        self.search, self.run, self.device = search, run, device
        self.recipe = search.settings.resolved()
        self.trial: Trial = draw_trial(self.recipe, search.settings.seed, run)
        self._seed(0)
        self.network = BreastResNet(self.recipe.design, self.trial.dropout, self.trial.stochastic_depth)
        if search.start:
            load_start(self.network, search.start)
        placed(self.network, device)
        self.optimiser = torch.optim.Adam(self.network.parameters(), weight_decay=self.trial.weight_decay)
        precision = search.settings.precision
        self.mixed = precision == "mixed" or (precision == "auto" and device.type == "cuda")
        # Cards before Ampere lack bfloat16, and float16 needs its gradients scaled.
        older_card = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
        self.half = torch.float16 if older_card else torch.bfloat16
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.mixed and older_card)

    def train_epoch(self, epoch: int, progress: Progress) -> float:
        rng, examples, epochs = self._seed(epoch + 1), self.search.train, self.recipe.epochs
        steps = math.ceil(len(examples) / self.recipe.batch)
        losses = []
        self.network.train()
        for step, indices in enumerate(np.array_split(rng.permutation(len(examples)), steps), 1):
            self.optimiser.param_groups[0]["lr"] = rate_at(self.trial, epoch + (step - 0.5) / steps, epochs)
            losses.append(self._step(*self._batch([examples[index] for index in indices], rng)))
            stage = f"Training run {self.run + 1} of {self.recipe.runs}"
            progress(Update(stage, epoch * steps + step, epochs * steps, {"loss": float(np.mean(losses))}))
        if not np.isfinite(losses).any():
            raise BSGIError(f"Run {self.run + 1} diverged in epoch {epoch + 1}: its loss is not a number.")
        return float(np.nanmean(losses))

    def validate(self) -> dict[str, float]:
        self.network.eval()
        examples = self.search.validation
        scores = np.array([ensemble_scores([self.network], np.load(example.path), 1)[0] for example in examples])
        rows = breast_rows(examples, scores)
        labels, found = (np.array([row[key] for row in rows]) for key in ("label", "score"))
        if not np.isfinite(found).all():
            raise BSGIError(f"Run {self.run + 1} diverged: its scores are not numbers.")
        loss = -np.log(np.where(labels, found, 1 - found).clip(min=1e-7)).mean()
        return {"validation_auroc": auroc(labels, found).value, "validation_loss": float(loss)}

    def save(self, history: list[dict[str, float]]) -> None:
        """A finished run keeps only its history: weights and Adam's moments take 400 MB at full size."""
        finished = len(history) == self.recipe.epochs
        tensors = {} if finished else state_tensors(self.network, self.optimiser, _PREFIXES)
        record = json.dumps({"history": history, "scaler": self.scaler.state_dict()})
        save_tensors(self.search.checkpoint(self.run), tensors, {"record": record})

    def resume(self) -> list[dict[str, float]]:
        if not (path := self.search.checkpoint(self.run)).is_file():
            return []
        with safe_open(path, "pt") as saved:
            record = json.loads(saved.metadata()["record"])
        if tensors := load(path.read_bytes()):  # not mapped, since Windows could then not replace the file
            restore_state(self.network, self.optimiser, _PREFIXES, tensors)
        if record["scaler"]:
            self.scaler.load_state_dict(record["scaler"])
        return record["history"]

    def _seed(self, stage: int) -> np.random.Generator:
        """Each epoch has its own seed, so a resumed run draws what an unbroken one would."""
        rng = np.random.default_rng([self.search.settings.seed, self.run, stage + 1])
        torch.manual_seed(int(rng.integers(2**62)))
        return rng

    def _batch(self, examples: list[Example], rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        volumes, labels = [], []
        for example in examples:
            mirror = bool(rng.random() < 0.5)
            voxels = torch.as_tensor(np.load(example.path)).to(self.device)
            volumes.append(augmented(voxels, self.recipe.design.spacing_mm, self.trial.jitter, rng, mirror))
            labels.append(swapped(torch.tensor(example.labels, dtype=torch.float32), mirror))
        return as_batch(volumes), torch.stack(labels).to(self.device)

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
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return loss.item()
